"""Every table and figure of the paper."""

from dataclasses import dataclass
from typing import Any

from mmices.config.schema import Config, Experiment
from mmices.models.family import family_of
from mmices.targets.declaration import Layout, Row, Target, grid, task_of

OPEN_FLAMINGOS = ("of-3b", "of-3b-i", "of-4b", "of-4b-i", "of-9b")
MODELS = (*OPEN_FLAMINGOS, "idefics-9b", "idefics-9b-i")
DATASETS = ("vqav2", "okvqa", "gqa", "coco")

_NINE = ("of-9b", "idefics-9b")
_MAIN = ("random", "rices", "mmices")
_MIXTURES = ("random", "rices", "text", "text-image", "mmices")
_VISUAL: tuple[str, ...] = ("standard", "no-demo-images", "blank-demo-images", "no-query-image")
_TEXTUAL: tuple[str, ...] = ("standard", "other-answer", "random-question", "random-words")


@dataclass(frozen=True)
class _Part:
    """A grid in the paper's terms. An ablation runs on `paper.ablation_seeds`."""

    methods: tuple[str, ...] = _MAIN
    settings: tuple[str, ...] = ("standard",)
    ablation: bool = True
    zero_shot: bool = False
    shots: int | None = None  # one count, for a target that shows prompts
    vary: str = ""
    panel: str = ""


@dataclass(frozen=True)
class _Entry:
    title: str
    layout: Layout
    parts: tuple[_Part, ...]
    models: tuple[str, ...] = ("of-9b",)
    datasets: tuple[str, ...] = DATASETS


_COMPARISON = (_Part(ablation=False),)
_VISUAL_PARTS = (_Part(("random",), _VISUAL),)
_TEXTUAL_PARTS = (_Part(("random",), _TEXTUAL),)
_RICES_PARTS = (_Part(("random",)), _Part(("rices",), ("standard", "no-demo-images")))
_CHOICES = (_Part(("rices", "mmices"), shots=4),)
_METHODS_TITLE = "Random selection, RICES and MMICES"
_VISUAL_TITLE = "Visual settings with random demonstrations"
_TEXTUAL_TITLE = "Text settings with random demonstrations"
_RICES_TITLE = "RICES with and without the demonstrations' images"


def _per_dataset(first: int, title: str, models: tuple[str, ...]) -> dict[str, _Entry]:
    return {
        f"figure{number}": _Entry(title, "curves", _COMPARISON, models, (dataset,))
        for number, dataset in enumerate(("okvqa", "gqa", "coco"), first)
    }


PAPER: dict[str, _Entry] = {
    "table1": _Entry(_METHODS_TITLE, "scores", _COMPARISON),
    "table2": _Entry(_METHODS_TITLE, "scores", _COMPARISON, ("idefics-9b",)),
    "table3": _Entry(f"{_METHODS_TITLE} by model", "scores", _COMPARISON, ("of-3b", "of-4b", *_NINE), ("vqav2",)),
    "table4": _Entry("The models", "models", (_Part(("random",), shots=1),), MODELS),
    "table5": _Entry("The datasets, counted from the data", "datasets", (_Part(("random",), shots=1),)),
    "table6": _Entry(
        "One prompt under each visual setting",
        "settings",
        (_Part(("random",), (*_VISUAL, "blank-query-image"), shots=1),),
        datasets=("vqav2",),
    ),
    "table7": _Entry(
        "One prompt under each text setting", "settings", (_Part(("random",), _TEXTUAL, shots=1),), datasets=("vqav2",)
    ),
    **{
        f"table{number}": _Entry(title, "scores", parts, (model,))
        for first, title, parts in (
            (8, _VISUAL_TITLE, _VISUAL_PARTS),
            (10, _RICES_TITLE, _RICES_PARTS),
            (12, _TEXTUAL_TITLE, _TEXTUAL_PARTS),
        )
        for number, model in enumerate(_NINE, first)
    },
    **{
        f"table{number}": _Entry(
            f"{_METHODS_TITLE}, with zero shots", "scores", (_Part(ablation=False, zero_shot=True),), (model,)
        )
        for number, model in enumerate(MODELS, 14)
    },
    "table21": _Entry("MMICES by K", "scores", (_Part(("mmices",), vary="k"),), datasets=("gqa", "okvqa")),
    "table22": _Entry(
        "MMICES by the shots that draft its captions", "scores", (_Part(vary="draft_shots"),), datasets=("coco",)
    ),
    "table23": _Entry("Mixtures of modalities", "scores", (_Part(_MIXTURES),)),
    "table24": _Entry("Demonstrations that RICES and MMICES choose", "choices", _CHOICES, datasets=("okvqa",)),
    "figure2": _Entry(_VISUAL_TITLE, "curves", _VISUAL_PARTS, _NINE),
    "figure3": _Entry(_RICES_TITLE, "curves", _RICES_PARTS, _NINE),
    "figure4": _Entry(_TEXTUAL_TITLE, "curves", _TEXTUAL_PARTS, _NINE),
    "figure6": _Entry("The last layer with images hidden", "probe", (_Part(("random",), shots=4),), _NINE),
    "figure7": _Entry("Demonstrations that RICES and MMICES choose", "choice-pictures", _CHOICES, datasets=("okvqa",)),
    "figure8": _Entry(
        "K and the mixture of modalities",
        "curves",
        (_Part(("mmices",), vary="k", panel="K"), _Part(_MIXTURES, panel="modalities")),
        datasets=("okvqa",),
    ),
    "figure9": _Entry("Model sizes", "curves", _COMPARISON, ("of-3b", "of-4b", "of-9b"), ("gqa",)),
    "figure10": _Entry("Model families", "curves", _COMPARISON, _NINE, ("okvqa",)),
    **_per_dataset(14, "Model sizes", OPEN_FLAMINGOS),
    **_per_dataset(17, "Model families", (*_NINE, "idefics-9b-i")),
}
DESCRIPTIVE_TABLES = [name for name, entry in PAPER.items() if name.startswith("table") and entry.layout != "scores"]


def _shown(papers: tuple[str, ...], all_papers: tuple[str, ...], listed: list[str]) -> list[str]:
    """The paper's choices that the config lists, and any that are new; failing both, the first listed."""
    chosen = [name for name in papers if name in listed]
    new = [name for name in listed if name not in all_papers]
    return chosen + new or listed[:1]


def paper_target(config: Config, name: str) -> Target:
    """It has no rows if nothing in `paper` can fill it."""
    entry = PAPER[name]
    paper = config.paper
    models = list(paper.models)
    datasets = list(paper.datasets)
    if entry.layout == "probe":
        models = [model for model in models if family_of(config.models[model]).can_be_probed]
    if name == "table22":
        datasets = [dataset for dataset in datasets if not task_of(config, dataset).has_question]
    rows: tuple[Row, ...] = ()
    for part in entry.parts:
        few_shots = [shots for shots in paper.shots if shots or part.zero_shot] or list(paper.shots)
        if part.shots:
            few_shots = [
                min(few_shots, key=lambda shots: abs(shots - 4)) if entry.layout.startswith("choice") else part.shots
            ]
        options: dict[str, Any] = {
            "models": _shown(entry.models, MODELS, models),
            "datasets": _shown(entry.datasets, DATASETS, datasets),
            "shots": few_shots,
            "seeds": paper.ablation_seeds[: 1 if part.shots else None] if part.ablation else paper.seeds,
            "k": paper.k_ablation if part.vary == "k" else paper.k,
            "draft_shots": paper.shots if part.vary == "draft_shots" else paper.draft_shots,
        }
        if options["models"] and options["datasets"]:
            subset = paper.model_dump(include={"max_queries", "max_support", "encoders"})
            rows += grid(
                config, Experiment(methods=part.methods, settings=part.settings, **options, **subset), part.panel
            )
    if len(entry.parts) > 1:  # interleave the parts, dataset by dataset
        blocks = list(dict.fromkeys((row.label.model, row.label.view) for row in rows))
        rows = tuple(sorted(rows, key=lambda row: blocks.index((row.label.model, row.label.view))))
    return Target(name, entry.title, entry.layout, rows, entry.parts[0].methods[0])
