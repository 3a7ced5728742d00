"""Everything that decides a model's answers and is not in a prompt's own text and images."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmices.backends.backend import backend_for
from mmices.files import digest
from mmices.results import IMAGE_CACHE, PREDICTIONS
from mmices.store.arithmetic import Arithmetic, arithmetic_of

if TYPE_CHECKING:
    from mmices.models.model import Model

# These shape the request, which is in each answer's key, or decide no answer. Any other option counts.
_NOT_DECISIVE = {
    *("family", "engine", "dtype", "billions", "ignore_tensors"),
    *("api_key_env", "concurrency", "timeout", "retries"),
    *("template", "instruction", "system", "turns", "chat_options", "max_new_tokens", "zero_shot_demonstrations"),
}
_DECODING_ONLY = {"beams", "context", "overflow"}


@dataclass(frozen=True)
class Identity:
    family: str
    engine: str
    weights: str
    dtype: str | None
    options: dict[str, Any]
    arithmetic: Arithmetic

    @classmethod
    def of(cls, model: "Model", dtype: str | None, engine: str | None = None) -> "Identity":
        engine = engine or model.engine
        options = model.options.model_dump(mode="json", exclude=_NOT_DECISIVE | model.family.weights.keys())
        # An option that is off leaves no trace, so that one added by a later release keeps the stored answers.
        options = {name: value for name, value in options.items() if value is not None and value is not False}
        arithmetic = arithmetic_of(model.family, backend_for(model.options, engine))
        return cls(model.family.name, engine, model.weights_digest, dtype, options, arithmetic)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Identity":
        return replace(cls(**fields), arithmetic=Arithmetic(**fields["arithmetic"]))

    def _digest(self) -> str:
        return digest(asdict(replace(self, arithmetic=replace(self.arithmetic, files={}))))

    @property
    def folder(self) -> Path:
        return PREDICTIONS / self._digest()

    @property
    def image_folder(self) -> Path:
        options = {name: value for name, value in self.options.items() if name not in _DECODING_ONLY}
        return IMAGE_CACHE / replace(self, options=options)._digest()
