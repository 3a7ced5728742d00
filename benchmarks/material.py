"""Real questions and pictures, through the workflow."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from benchmarks.measuring import mmices
from mmices.config.loading import load_config
from mmices.datasets.examples import Examples
from mmices.prompts.files import PromptRows
from mmices.prompts.prompt import Prompt
from mmices.workflow.requests import make_plan


def write_config(options: Namespace, models: dict[str, Any], **experiment: Any) -> None:
    """my.yaml, with the experiment `bench`."""
    datasets = (
        {
            "coco": {"path": str(options.data / "coco")},
            "vqav2": {"path": str(options.data / "vqav2"), "karpathy_filter": False},
        }
        if options.data
        else {}
    )
    scope = {
        "models": list(models) or ["copy-last"],
        "datasets": ["vqav2" if options.data else "scenes"],
        "max_queries": options.queries,
        "max_support": 1000,
    }
    Path("my.yaml").write_text(
        json.dumps({"datasets": datasets, "models": models, "experiments": {"bench": scope | experiment}})
    )


def run_bench() -> tuple[float, float]:
    return mmices("run", "bench", "--configfile", "my.yaml")


def prompts_of_bench() -> dict[tuple[str, int, int | None], list[Prompt]]:
    """By method, shots and seed, from the prompt files of a finished run."""
    [batch] = make_plan(load_config([Path("my.yaml")]), ["bench"]).batches
    examples = Examples(batch.content.examples)
    return {
        (cell.method, cell.shots, cell.seed): PromptRows(examples, wanted.file, 0, examples.query_count).prompts(wanted)
        for cell, wanted in zip(batch.cells, batch.content.prompt_sets, strict=True)
    }


def random_prompts(options: Namespace) -> dict[int, list[Prompt]]:
    """Random demonstrations, with which prompts have the least to share."""
    write_config(options, {}, methods=["random"], shots=[4, 8, 16, 32])
    run_bench()
    return {shots: prompts for (_, shots, _), prompts in prompts_of_bench().items()}
