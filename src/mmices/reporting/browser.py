"""The data behind the report's browser of queries, within a budget of bytes."""

import base64
import json
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from mmices.cells import View
from mmices.picture import Picture, joint_key
from mmices.prompts.prompt import MARK, PromptExample
from mmices.reporting.names import series_names, written
from mmices.reporting.samples import Sample, read_samples, thumbnail_bytes
from mmices.reporting.target_results import Entry, TargetResults
from mmices.threads import ahead

BUDGET = 15_000_000
_MOST_SAMPLES = 20_000  # over all cells; more would not fit
_QUERY_PIXELS = 288
_DEMONSTRATION_PIXELS = 112


def _encoded(pictures: tuple[Picture, ...], size: int) -> str:
    return base64.b64encode(thumbnail_bytes(pictures, size, "WEBP", quality=55, method=1)).decode()


class _Shared:
    """Strings, demonstrations and pictures, each stored once and referred to by number."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.bytes = 0
        self._numbers: dict[Any, int] = {}
        self.encoded = cache(_encoded)  # which other threads fill

    def _add(self, key: Any, value: Any) -> int:
        self._numbers[key] = len(self.values)
        self.values.append(value)
        self.bytes += len(json.dumps(value).replace("<", "......").replace(">", "......")) + 1
        return self._numbers[key]

    def text(self, text: str) -> int:
        return self._numbers[text] if text in self._numbers else self._add(text, text)

    def picture(self, pictures: tuple[Picture, ...], size: int) -> int | None:
        if not pictures:
            return None
        if (key := (joint_key(pictures), size)) not in self._numbers:
            self._add(key, self.encoded(pictures, size))
        return self._numbers[key]

    def demonstration(self, shown: PromptExample) -> int:
        if shown not in self._numbers:
            self._add(shown, [self.picture(shown.images, _DEMONSTRATION_PIXELS), shown.question, shown.answer])
        return self._numbers[shown]


def _groups(targets: Sequence[TargetResults]) -> Iterator[tuple[dict[str, Any], list[Path]]]:
    """Each compares the methods and settings of one model, dataset, shot count and seed, whose files come with it."""
    for target in targets:
        alike: dict[tuple[str, View, int], dict[Path, Entry]] = {}
        for entry in target.entries:
            label = entry.label
            alike.setdefault((label.model, label.view, label.shots), {}).setdefault(entry.files[0], entry)
        for (model, view, shots), by_file in alike.items():
            entries = list(by_file.values())
            names = series_names([entry.label for entry in entries])
            dataset = written(view.dataset) + (f" ({view.subset})" if view.subset else "")
            about = {"experiment": target.name, "model": written(model), "dataset": dataset, "shots": shots}
            seeds = dict.fromkeys(seed for entry in entries for seed in entry.seeds if seed is not None)
            for seed in seeds or [None]:
                files = [entry.files[entry.seeds.index(seed) if seed in entry.seeds else 0] for entry in entries]
                yield about | {"seed": "none" if seed is None else seed, "methods": names, "queries": []}, files


def _query_pictures(found: list[Sample]) -> tuple[Picture, ...]:
    """As they are where no setting has blanked or removed them."""
    return next((one.query.images for one in found if any(image.path for image in one.query.images)), ())


def _query(name: str, found: list[Sample], shared: _Shared) -> dict[str, Any]:
    first = found[0]
    runs = [
        [
            one.prediction,
            one.score and round(one.score, 1),
            shared.text(one.text.replace(MARK, "")),
            list(map(shared.demonstration, one.demonstrations)),
        ]
        for one in found
    ]
    return {
        "id": name,
        "picture": shared.picture(_query_pictures(found), _QUERY_PIXELS),
        "question": shared.text(first.query.question),
        "about": shared.text("; ".join(filter(None, [" | ".join(first.query.choices), *first.parts]))),
        "answers": shared.text(" | ".join(dict.fromkeys(first.answers))),
        "runs": runs,
    }


def browser_data(targets: Sequence[TargetResults]) -> dict[str, Any]:
    groups = list(_groups(targets))
    cells = {file for _, files in groups for file in files}
    samples = cache(partial(read_samples, most=max(1, _MOST_SAMPLES // max(1, len(cells)))))
    # Long prompts cost more, so their groups get proportionally fewer queries before the budget is spent.
    turns = [
        (rank * max(group["shots"], 4), group, files, name)
        for group, files in groups
        for rank, name in enumerate(samples(files[0]))
    ]
    shared = _Shared()

    def prepare(turn: tuple[int, dict[str, Any], list[Path], str]) -> tuple[dict[str, Any], str, list[Sample]]:
        _, group, files, name = turn
        found = [samples(file)[name] for file in files]
        wanted = [(shown.images, _DEMONSTRATION_PIXELS) for one in found for shown in one.demonstrations]
        for pictures, size in [(_query_pictures(found), _QUERY_PIXELS), *wanted]:
            if pictures:
                shared.encoded(pictures, size)
        return group, name, found

    for group, name, found in ahead(prepare, sorted(turns, key=lambda turn: turn[0]), depth=8):
        if shared.bytes > BUDGET:
            break
        query = _query(name, found, shared)
        shared.bytes += len(json.dumps(query))
        group["queries"].append(query)
    return {"shared": shared.values, "groups": [group for group, _ in groups if group["queries"]]}
