"""What happens before a model answers: checks that need no GPU, then encoding the images."""

from pathlib import Path

from mmices.datasets.examples import Examples
from mmices.errors import InputError
from mmices.files import write_text
from mmices.inference.work import Assignment, Subject
from mmices.prompts.files import longest_prompts, pictures_used


def check_model(subject: Subject) -> None:
    try:
        family = subject.family()
        family.network.check()
        family.announce_fallback()
    except InputError as error:
        raise InputError(f"model '{subject.name}': {error}") from None


def check_prompts(subject: Subject, assignments: list[Assignment]) -> None:
    """Tokenise each prompt file's longest prompts. Inference checks every prompt again as it comes."""
    prompter = subject.family().prompter
    for assignment in assignments:
        examples = Examples(assignment.examples)
        by_depth = sorted(zip(assignment.cells, assignment.prompts, strict=True), key=lambda pair: pair[1].shots)
        for cell, wanted in {wanted.file: (cell, wanted) for cell, wanted in by_depth}.values():
            try:
                for prompt in longest_prompts(examples, wanted, 4):
                    prompter.fit(prompt, wanted.best_first)
            except InputError as error:
                raise InputError(f"{cell.name}: {error}") from None


def encode_model_images(subject: Subject, assignments: list[Assignment], output: Path) -> None:
    """Fill the model's image cache with the pictures that the prompts show. `output` is a receipt."""
    from mmices.inference.answering import image_cache
    from mmices.inference.engines import FastEngine

    family = subject.family()
    if family.engine == "fast":
        pictures = [picture for one in assignments for picture in pictures_used(Examples(one.examples), one.prompts)]
        FastEngine(family, image_cache(family)).encode_images(pictures)
    write_text(output, "")
