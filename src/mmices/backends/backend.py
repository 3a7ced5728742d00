"""What a back end is. To add one, add a module beside this one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from mmices.discovery import records_in
from mmices.models.family import family_of
from mmices.prompts.prompt import Prompt, Request

if TYPE_CHECKING:
    from mmices.models.model import Model


class Prediction(NamedTuple):
    text: str
    tokens: Sequence[int] = ()
    dropped: int = 0  # demonstrations that did not fit
    seconds: float = 0.0  # its share of the time that its batch took
    log_probabilities: Sequence[float] = ()  # of the generation, where the back end reports it; or of each choice
    truncated: bool | None = False  # whether the token limit ended it; None if the store does not say
    choice_lengths: Sequence[int] = ()  # where choices were ranked, the tokens of each
    refused: bool = False  # by a server, which leaves the text empty


Answered = Iterator[list[tuple[int, Prediction]]]


class Answerer(Protocol):
    """Making one is cheap: a model loads only if there is something to answer."""

    @staticmethod
    def dtype_for(model: "Model") -> str | None:
        """The number format that it would compute in on this machine, if that is ours to choose."""

    @property
    def facts(self) -> dict[str, Any]:
        """Recorded with the results."""

    def request(self, prompt: Prompt) -> Request:
        """What the model would be sent, by which its answer is stored."""

    def answer(self, prompts: Sequence[Prompt], requests: Sequence[Request]) -> Answered:
        """As prompts finish, in any order: their positions and predictions.

        The call may come on another thread, and does the host's share. The model runs as the result is read.
        """

    def restore(self, stored: Prediction) -> Prediction | None:
        """A stored prediction with what an older format lacks filled in; None if it is not consistent in itself."""


@dataclass(frozen=True)
class Backend:
    name: str
    answerer: str  # `module:Class` of an Answerer, made from a Model and a folder for its image features
    on_gpu: bool = True  # else it runs on the submitting host
    stored: bool = True  # false where an answer is quicker to compute than to look up
    shares_work: bool = False  # encodes each image once, and computes a prefix that prompts share once
    is_paid: bool = False  # by the request, so that each answer is stored at once
    ranks: bool = False  # can give the log-probabilities of choices
    slowdown: float = 1.0  # for estimates, against the fast engine
    requirements: str | None = None  # a file of the libraries that it needs in an environment of its own
    further_source: tuple[str, ...] = ()  # files that it runs without importing them

    def dtype(self, model: "Model") -> str | None:
        return resolve_name(self.answerer).dtype_for(model)

    def open(self, model: "Model", images: Path) -> Answerer:
        return resolve_name(self.answerer)(model, images)


@cache
def backends() -> dict[str, Backend]:
    return records_in("mmices.backends", "BACKEND")


def backend_for(options: Any, engine: str | None = None) -> Backend:
    """The one that a model's options ask for, or the one behind another of its engines."""
    return backends()[family_of(options).backends[engine or options.engine]]
