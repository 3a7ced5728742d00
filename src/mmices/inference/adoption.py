"""`mmices adopt`: keeping stored answers after the code or a library changed, if a sample of them is confirmed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from mmices.backends.backend import Prediction
from mmices.draws import random_number
from mmices.files import write_record
from mmices.inference.answering import Answering
from mmices.inference.batch import MOST_COMPARED
from mmices.inference.sampling import read_sample
from mmices.models.model import Model
from mmices.prompts.prompt import Prompt
from mmices.store.folders import Folder

_FEWEST_COMPARED = 32  # or half of the stored answers


@dataclass(frozen=True)
class Tolerance:
    """What rounding explains, on one engine with other prompts in the batch."""

    different: float  # the share of answers
    gap: float  # in the log-probability of an equal answer, per token, at the median


_TOLERANCES = {"float16": Tolerance(0.1, 0.02), "bfloat16": Tolerance(0.15, 0.06)}
_EXACT = Tolerance(0, 1e-3)


def adopt(prompts: Path, findings: Path) -> None:
    sample = read_sample(prompts)
    answering = Answering(Model.load(sample.model))
    outcomes = [_try(answering, folder, sample.prompts) for folder in answering.folders.outdated]
    lines = [line for _, line in outcomes] or ["no stored answers are waiting to be adopted."]
    summary = "\n".join(f"{answering.model.name}: {line}" for line in lines)
    write_record(findings, {"passed": not outcomes or any(kept for kept, _ in outcomes), "summary": summary})


def _try(answering: Answering, folder: Folder, candidates: list[Prompt]) -> tuple[bool, str]:
    """Adopts one folder if it passes. Returns whether it did, and a line that says so."""
    changes = " and ".join(answering.identity.arithmetic.changes_since(folder.identity.arithmetic))
    about = f"the {len(folder.seconds):,} answers from before {changes}"
    distinct = list(dict.fromkeys(candidates))
    found = answering.stored(distinct, [folder.path])
    pairs = [(prompt, old) for prompt, old in zip(distinct, found, strict=True) if old]
    pairs = sorted(pairs, key=lambda pair: random_number("adopt", *pair[0]))[:MOST_COMPARED]
    if len(pairs) < min(_FEWEST_COMPARED, len(folder.seconds) / 2):
        return False, f"left out {about}: this target has only {len(pairs)} of their prompts. Name one that has more."

    prompts = [prompt for prompt, _ in pairs]
    batches = answering.answerer.answer(prompts, [answering.answerer.request(prompt) for prompt in prompts])
    compared = [(pairs[index][1], new) for batch in batches for index, new in batch]
    answering.require_untouched_code()
    if disagreement := _disagreement(compared, _TOLERANCES.get(str(answering.identity.dtype), _EXACT)):
        return False, f"left out {about}: {disagreement}. They will be computed again."
    answering.folders.adopt(folder)
    equal = sum(old.text == new.text for old, new in compared)
    return True, f"kept {about}. Of {len(compared)} answered anew, {equal} are equal."


def _disagreement(compared: Sequence[tuple[Prediction, Prediction]], tolerance: Tolerance) -> str | None:
    different = [(old, new) for old, new in compared if (old.text, old.dropped) != (new.text, new.dropped)]
    if len(different) > tolerance.different * len(compared):
        old, new = different[0]
        return f"{len(different)} of {len(compared)} answered anew differ, such as {new.text!r} for {old.text!r}"
    gaps = [
        abs(before - after) / length
        for old, new in compared
        if old.text == new.text
        for before, after, length in zip(  # format 1 has none
            old.log_probabilities, new.log_probabilities, old.choice_lengths or [max(1, len(old.tokens))], strict=False
        )
    ]
    if gaps and median(gaps) > tolerance.gap:
        return f"their log-probabilities have moved by {median(gaps):.1e} a token"
    return None
