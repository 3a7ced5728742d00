"""The notes under a table of scores."""

from collections.abc import Iterator
from typing import Any

from mmices.grouping import grouped
from mmices.prompts.settings import SETTINGS
from mmices.reporting.entries import Result, names_of, order_of, precisions
from mmices.reporting.names import counted, listed, metric_label, subset_notes, written


def _by_dataset(results: list[Result]) -> dict[str, Result]:
    return {written(result.label.view.dataset): result for result in results}


def describe(results: list[Result]) -> list[str]:
    """What the numbers are."""
    scored = [
        f"{name}: {metric_label(one.metric)} on {counted(one.queries, 'query', 'queries')}"
        + ("" if one.metric else " without answers")
        for name, one in _by_dataset(results).items()
    ]
    notes = ["; ".join(scored) + ".", *subset_notes(result.label.view for result in results)]
    if dtypes := precisions(results):
        notes.append(
            "Precision: " + "; ".join(f"{written(model)} in {dtype}" for model, [dtype] in dtypes.items()) + "."
        )
    notes += _protocols(results)
    imageless = [result.label for result in results if result.label.shots == 0 < result.label.demonstrations]
    for count, labels in grouped(imageless, lambda label: label.demonstrations).items():
        models = listed(written(label.model) for label in labels)
        notes.append(f"At 0 shots, {models} saw {counted(count, 'random demonstration')} without images.")
    if (seeds := max(len(result.facts) for result in results)) > 1:
        notes.append(f"Mean ± standard deviation over {seeds} seeds; a cell with no randomness runs once.")
    return notes


def _protocols(results: list[Result]) -> list[str]:
    notes = []
    for name, result in _by_dataset(results).items():
        if result.label.per_shot:
            notes.append(f"{name}: a shot is {result.label.per_shot} demonstrations.")
        elif groups := result.facts[0]["data"]["groups"]:
            notes.append(f"{name}: demonstrations come from the query's own group, one of {groups:,}.")
    oracles = dict.fromkeys(written(one.label.method) for one in results if one.facts[0]["oracle"])
    notes += [f"{name} is an oracle: it chooses by the query's true answer, so it is only a bound." for name in oracles]
    for way, words in {"likelihood": "ranked by likelihood", "generation": "read from generated replies"}.items():
        labels = [one.label for one in results if one.facts[0]["run"]["answer_by"] == way]
        if labels:
            cases = "; ".join(
                f"{written(model)} on {listed(written(label.view.dataset) for label in own)}"
                for model, own in grouped(labels, lambda label: label.model).items()
            )
            notes.append(f"Choices were {words} for {cases}.")
    return notes


def caveats(results: list[Result]) -> list[str]:
    """What may have moved them."""
    cells = {file: facts for one in results for file, facts in zip(one.entry.files, one.facts, strict=True)}
    notes = [
        *(_overlap(name, result) for name, result in _by_dataset(results).items()),
        _orders(results),
        _repeated_images(results),
        *_partly_changed(results),
        *_mishaps(list(cells.values())),
        *_degenerate(results),
    ]
    return list(filter(None, notes))


def _partly_changed(results: list[Result]) -> Iterator[str]:
    for setting in SETTINGS.values():
        shown = [result for result in results if result.label.setting == setting.name and result.label.demonstrations]
        if shown and setting.may_keep:
            changed = [result.average("changed") for result in shown]
            share = f"{min(changed):.0f}% to {max(changed):.0f}%"
            yield f"{setting.name} changed {share} of the {setting.may_keep}; the rest have none."


def _mishaps(cells: list[dict[str, Any]]) -> Iterator[str]:
    """From the facts of each distinct cell."""

    def total(fact: str, among: list[dict[str, Any]]) -> int:
        return sum(facts[fact] for facts in among)

    def queries(among: list[dict[str, Any]]) -> int:
        return sum(facts["data"]["queries"] for facts in among)

    if truncated := total("truncated", cells):
        limits = sorted({facts["run"]["max_new_tokens"] for facts in cells if facts["truncated"]})
        limit = " or ".join(map(str, limits))
        yield f"{truncated:,} of {queries(cells):,} generations hit the limit of {limit} tokens; see the CSV."
    served = [facts for facts in cells if facts["run"]["engine"] == "server"]
    if empty := total("empty", served):
        refused = total("refused", served)
        kinds = f"{refused:,} were refusals and {empty - refused:,} empty"
        yield f"Of {queries(served):,} served replies, {kinds}; all score as wrong."
    if unmatched := total("unmatched", cells):
        generated = [facts for facts in cells if facts["run"]["answer_by"] == "generation"]
        yield f"{unmatched:,} of {queries(generated):,} replies matched no choice and count as wrong; see the CSV."
    if dropped := total("dropped", cells):
        yield f"Demonstrations dropped from prompts that did not fit: {dropped:,}; see the CSV."


def _degenerate(results: list[Result]) -> Iterator[str]:
    flagged = list({result.warning: result for result in results if result.warning}.values())
    for result in flagged[:3]:
        yield f"‡ Degenerate output in {result.label.name}: {result.warning}."
    if len(flagged) > 3:
        yield "‡ The CSV describes the other cases."


def _orders(results: list[Result]) -> str | None:
    """Unless the experiment compares orders, and so names them in its rows."""
    methods: dict[str, list[str]] = {}
    for result in results:
        if (order := order_of(result.facts[0])) and result.label.demonstrations > 1 and not result.label.order:
            methods.setdefault(order, []).append(written(result.label.method))
    if len(methods) < 2:
        return None
    orders = "; ".join(f"{order} for {listed(names)}" for order, names in methods.items())
    return f"The methods also differ in their order of demonstrations ({orders}); the option order holds it equal."


def _repeated_images(results: list[Result]) -> str | None:
    """At each dataset's most shots, if some method shows an image several times."""
    lines = []
    for dataset in _by_dataset(results):
        shown = [one for one in results if written(one.label.view.dataset) == dataset and one.label.shots]
        most = max((one.label.demonstrations for one in shown), default=0)
        shown = [
            one for one in shown if one.label.demonstrations == most and one.label.setting == shown[0].label.setting
        ]
        images = {name: one.average("distinct_images") for one, name in names_of(shown).items()}
        if min(images.values(), default=most) < 0.9 * most:
            counts = "; ".join(f"{count:.1f} for {name}" for name, count in images.items())
            lines.append(f"{dataset}: {most} demonstrations cover this many distinct images: {counts}.")
    return " ".join([*lines, "The option one_per_image holds that equal."]) if lines else None


def _overlap(dataset: str, result: Result) -> str | None:
    data = result.facts[0]["data"]
    if not data["overlap"]:
        return None
    copies = f", {data['near_copies']:,} as a re-saved or resized copy" if data["near_copies"] else ""
    fate = "allowed as demonstrations" if result.label.own_image else "kept out of their demonstrations"
    queries = f"{data['overlap']:,} of {counted(data['queries'], 'query', 'queries')}"
    have = "has its" if data["overlap"] == 1 else "have their"
    return f"{dataset}: {queries} {have} image in the support set too{copies}. Those were {fate}."
