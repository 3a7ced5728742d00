"""The code behind each stage: its module, all that it imports, and the data files that it reads."""

from functools import cache, cached_property
from pathlib import Path

from mmices.backends.backend import backend_for
from mmices.config.schema import Config
from mmices.models.family import family_of
from mmices.selection.configured import user_files
from mmices.source import PACKAGE, Code, code_of
from mmices.store.arithmetic import arithmetic_code
from mmices.user_code import files_behind


def features_code() -> Code:
    return code_of(["features/stage.py"])


def _absolute(files: list[Path]) -> list[str]:
    return [str(file.absolute()) for file in files]


class StageCode:
    """As it was when a run was planned. Each job is given its stage's, and stops if that has been edited since."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.selection = cache(self._selection)
        self.prompts = cache(self._prompts)
        self.scores = cache(self._scores)
        self.inference = cache(self._inference)
        self.probe = cache(lambda model: self._inference(model, "inference/probe.py"))

    @cached_property
    def examples(self) -> Code:
        return code_of(["datasets/stage.py"])

    @cached_property
    def features(self) -> Code:
        return features_code()

    def _selection(self, method: str) -> Code:
        return code_of(["selection/stage.py", *_absolute(user_files(self._config.methods[method]))])

    def _prompts(self, setting: str) -> Code:
        own = self._config.settings.get(setting)
        files = files_behind(own.function, own.reads) if own else []
        return code_of(["prompts/stage.py", "prompts/words.txt", *_absolute(files)])

    def _inference(self, model: str, stage: str = "inference/stage.py") -> Code:
        """With the arithmetic of each engine that may run the model, which only its weights will settle."""
        options = self._config.models[model]
        family = family_of(options)
        engines = family.backends if family.obstacle else [None]
        roots = [stage, f"models/families/{family.name}.py"]
        for engine in engines:
            backend = backend_for(options, engine)
            roots += [f"backends/{backend.name}.py", *arithmetic_code(family, backend).roots]
        return code_of(dict.fromkeys(roots), libraries=family.libraries)

    @cached_property
    def drafts(self) -> Code:
        return code_of(["inference/drafts.py"])

    def _scores(self, dataset: str) -> Code:
        functions = [name for name in self._config.datasets[dataset].metric or () if ":" in name]
        files = [file for function in functions for file in files_behind(function)]
        return code_of(["metrics/stage.py", "metrics/okvqa_stems.txt", *_absolute(files)])

    @cached_property
    def reporting(self) -> Code:
        layouts = sorted(str(file.relative_to(PACKAGE)) for file in (PACKAGE / "reporting").glob("*.*"))
        return code_of([*layouts, "targets/paper_results.csv"])
