"""The notes under a table of scores."""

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
    imageless: dict[int, dict[str, None]] = {}
    for label in (result.label for result in results if result.label.shots == 0 < result.label.demonstrations):
        imageless.setdefault(label.demonstrations, {})[written(label.model)] = None
    for count, models in imageless.items():
        notes.append(f"At 0 shots, {', '.join(models)} saw {counted(count, 'random demonstration')} without images.")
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
        datasets: dict[str, dict[str, None]] = {}
        for label in (one.label for one in results if one.facts[0]["run"]["answer_by"] == way):
            datasets.setdefault(written(label.model), {})[written(label.view.dataset)] = None
        if datasets:
            cases = "; ".join(f"{model} on {', '.join(names)}" for model, names in datasets.items())
            notes.append(f"Choices were {words} for {cases}.")
    return notes


def caveats(results: list[Result]) -> list[str]:
    """What may have moved them."""
    notes = [note for name, result in _by_dataset(results).items() if (note := _overlap(name, result))]
    notes += filter(None, [_orders(results), _repeated_images(results)])
    for setting in SETTINGS.values():
        shown = [result for result in results if result.label.setting == setting.name and result.label.demonstrations]
        if shown and setting.may_keep:
            changed = [result.average("changed") for result in shown]
            share = f"{min(changed):.0f}% to {max(changed):.0f}%"
            notes.append(f"{setting.name} changed {share} of the {setting.may_keep}; the rest have none.")
    cells = list(
        {file: facts for one in results for file, facts in zip(one.entry.files, one.facts, strict=True)}.values()
    )
    if truncated := sum(facts["truncated"] for facts in cells):
        total = sum(facts["data"]["queries"] for facts in cells)
        limits = " or ".join(
            map(str, sorted({facts["run"]["max_new_tokens"] for facts in cells if facts["truncated"]}))
        )
        notes.append(f"{truncated:,} of {total:,} generations hit the limit of {limits} tokens; see the CSV.")
    served = [facts for facts in cells if facts["run"]["engine"] == "server"]
    if empty := sum(facts["empty"] for facts in served):
        total = sum(facts["data"]["queries"] for facts in served)
        refused = sum(facts["refused"] for facts in served)
        notes.append(
            f"Of {total:,} served replies, {refused:,} were refusals and {empty - refused:,} empty; all score as wrong."
        )
    if unmatched := sum(facts["unmatched"] for facts in cells):
        total = sum(facts["data"]["queries"] for facts in cells if facts["run"]["answer_by"] == "generation")
        notes.append(f"{unmatched:,} of {total:,} replies matched no choice and count as wrong; see the CSV.")
    if dropped := sum(facts["dropped"] for facts in cells):
        notes.append(f"Demonstrations dropped from prompts that did not fit: {dropped:,}; see the CSV.")
    flagged = list({result.warning: result for result in results if result.warning}.values())
    notes += [f"‡ Degenerate output in {result.label.name}: {result.warning}." for result in flagged[:3]]
    if len(flagged) > 3:
        notes.append("‡ The CSV describes the other cases.")
    return notes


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
            counts = ", ".join(f"{count:.1f} for {name}" for name, count in images.items())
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
