"""The data behind the report's browser of queries, within a budget of bytes."""

import base64
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from mmices.picture import Picture, joint_key
from mmices.prompts.prompt import MARK, PromptExample
from mmices.reporting.names import series_names, written
from mmices.reporting.samples import read_samples, thumbnail_bytes
from mmices.reporting.target_results import Entry, TargetResults

BUDGET = 15_000_000


class _Shared:
    """Strings, demonstrations and pictures, each stored once and referred to by number."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.bytes = 0
        self._numbers: dict[Any, int] = {}

    def _add(self, key: Any, value: Any) -> int:
        self._numbers[key] = len(self.values)
        self.values.append(value)
        self.bytes += len(json.dumps(value).replace("<", "......").replace(">", "......")) + 1
        return self._numbers[key]

    def text(self, text: str) -> int:
        return self._numbers[text] if text in self._numbers else self._add(text, text)

    def picture(self, pictures: Sequence[Picture], size: int) -> int | None:
        if not pictures:
            return None
        if (key := (joint_key(pictures), size)) not in self._numbers:
            self._add(key, base64.b64encode(thumbnail_bytes(pictures, size, "WEBP", 55)).decode())
        return self._numbers[key]

    def demonstration(self, shown: PromptExample) -> int:
        if shown not in self._numbers:
            self._add(shown, [self.picture(shown.images, 112), shown.question, shown.answer])
        return self._numbers[shown]


def browser_data(targets: Sequence[TargetResults]) -> dict[str, Any]:
    """A group per model, dataset and shot count compares its methods and settings, on the first seed."""
    comparisons: dict[tuple[Any, ...], dict[Any, Entry]] = {}
    for target in targets:
        for entry in target.entries:
            label = entry.label
            comparisons.setdefault((label.model, label.view, label.shots), {}).setdefault(entry.files[0], entry)
    samples = cache(read_samples)
    shared = _Shared()
    groups = []
    turns = []
    for (model, view, shots), by_file in comparisons.items():
        entries = list(by_file.values())
        dataset = written(view.dataset) + (f" ({view.subset})" if view.subset else "")
        groups.append(
            {
                "model": written(model),
                "dataset": dataset,
                "shots": shots,
                "methods": series_names([entry.label for entry in entries]),
                "queries": [],
            }
        )
        # Long prompts cost more, so their comparisons get proportionally fewer queries before the budget is spent.
        turns += [
            (rank * max(shots, 4), groups[-1], entries, name) for rank, name in enumerate(samples(entries[0].files[0]))
        ]
    for _, group, entries, name in sorted(turns, key=lambda turn: turn[0]):
        if shared.bytes > BUDGET:
            break
        found = [samples(entry.files[0])[name] for entry in entries]
        pictures = next((one.query.images for one in found if any(image.path for image in one.query.images)), ())
        query = {
            "id": name,
            "picture": shared.picture(pictures, 288),
            "question": shared.text(found[0].query.question),
            "about": shared.text("; ".join(filter(None, [" | ".join(found[0].query.choices), *found[0].parts]))),
            "answers": shared.text(" | ".join(dict.fromkeys(found[0].answers))),
            "runs": [
                [
                    one.prediction,
                    one.score and round(one.score, 1),
                    shared.text(one.text.replace(MARK, "")),
                    [shared.demonstration(shown) for shown in one.demonstrations],
                ]
                for one in found
            ],
        }
        shared.bytes += len(json.dumps(query))
        group["queries"].append(query)
    return {"shared": shared.values, "groups": [group for group in groups if group["queries"]]}
