"""The two tasks, and where a generation's answer ends in each."""

import re
from typing import Literal

Task = Literal["vqa", "caption"]

# At the very start only a whole field label ends the answer, so that "Short sleeved" survives.
_END = {
    "vqa": re.compile(r"^(?:Question|Answer|Short answer):|(?<=.)(?:Question|Answer|Short|, )", re.DOTALL),
    "caption": re.compile(r"^Output:|(?<=.)Output", re.DOTALL),
}


def cut(generation: str, task: Task) -> str:
    """The answer or caption in a raw generation, which may run on into an invented next example."""
    text = _END[task].split(generation.strip(), maxsplit=1)[0]
    return (text.replace('"', "") if task == "caption" else text).strip()
