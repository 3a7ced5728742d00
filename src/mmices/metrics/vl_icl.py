"""VL-ICL Bench's own rule, with its faults: a minus sign is lost, and anything without `yes` counts as `no`."""

import re
from collections.abc import Sequence


def accuracy(task: str | None, generation: str, answers: Sequence[str]) -> float:
    text = generation.strip()
    end = text.find("\n") if "\n" in text else text.find(".")
    said = (text[:end] if end > 0 else text).lower()
    if task == "matching_mi":
        said = "yes" if "yes" in said else "no"
    elif task and task.startswith("operator_induction"):
        said = "".join(re.findall(r"\d+", said)[:1])
    return 100.0 if said == answers[0].lower() else 0.0
