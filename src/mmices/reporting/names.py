"""How methods, settings and models are written for readers."""

from collections.abc import Iterable, Sequence

from mmices.cells import Cell, View
from mmices.metrics.metrics import metric_named
from mmices.selection.methods import METHODS

_WRITTEN = {
    **{name: method.label for name, method in METHODS.items()},
    **{"vqav2": "VQAv2", "okvqa": "OK-VQA", "gqa": "GQA", "coco": "COCO"},
    **{name: name.upper() for name in ("of-3b", "of-3b-i", "of-4b", "of-4b-i", "of-9b", "idefics-9b", "idefics-9b-i")},
    "smolvlm-256m": "SmolVLM-256M",
}


def written(name: str) -> str:
    return _WRITTEN.get(name, name)


def metric_label(name: str | None) -> str:
    return metric_named(name).label if name else "No score"


def series_names(labels: Sequence[Cell]) -> list[str]:
    """Each label's method and setting, with only the options in which the labels differ."""

    def varies(field: str) -> bool:
        return len({getattr(label, field) for label in labels} - {None}) > 1

    k, drafts, settings, methods = map(varies, ("k", "draft_shots", "setting", "method"))
    names = []
    for label in labels:
        parts = [
            (methods or not settings) and written(label.method),
            k and label.k is not None and f"K = {label.k}",
            drafts and label.draft_shots is not None and f"{label.draft_shots}-shot draft",
            label.order,
            label.one_per_image and "one per image",
            label.own_image and "own image allowed",
            (label.setting != "standard" or (settings and not methods)) and label.setting,
        ]
        names.append(", ".join(part for part in parts if part))
    return names


def subset_notes(views: Iterable[View]) -> list[str]:
    return [f"A subset of the data: {subset}." for subset in dict.fromkeys(view.subset for view in views) if subset]


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or f'{singular}s'}"


def listed(names: Iterable[str]) -> str:
    """`a, b and c`, each once."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last
