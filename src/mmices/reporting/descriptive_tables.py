"""The tables that show models, data and prompts rather than scores."""

from pathlib import Path

from mmices.cells import View
from mmices.datasets.examples import Examples
from mmices.files import atomic
from mmices.models.family import family_of
from mmices.options.models import ModelOptions
from mmices.picture import joint_key
from mmices.prompts.files import read_prompt
from mmices.prompts.order import PromptSet
from mmices.prompts.prompt import PromptExample
from mmices.reporting.names import subset_notes, written
from mmices.reporting.samples import Sample, read_samples, thumbnail_bytes
from mmices.reporting.sheets import Box, Sheet
from mmices.reporting.table_files import write_sheet
from mmices.reporting.target_results import TargetResults
from mmices.results import TABLES


def write_models(name: str, title: str, models: dict[str, ModelOptions]) -> None:
    rows = [[Box(written(key)), *map(Box, family_of(options).parts(options))] for key, options in models.items()]
    write_sheet(name, Sheet(title, ["Model", "Weights", "Vision encoder", "Language model"], [rows], 4))


def write_datasets(name: str, title: str, views: list[View], examples: list[Path]) -> None:
    header = ["Dataset", "Task", "Support examples", "Support images", "Queries", "Query images", "Overlap"]
    rows = []
    for view, path in zip(views, examples, strict=True):
        data = Examples(path)
        counts = (data.facts[key] for key in ("support", "support_images", "queries", "query_images", "overlap"))
        rows.append([Box(written(view.dataset)), Box(data.task.label), *(Box(str(count)) for count in counts)])
    notes = ["Images are counted by content. Overlap is the number of queries whose image is also in the support set."]
    write_sheet(name, Sheet(title, header, [rows], 2, notes + subset_notes(views)))


def _box(name: str, shown: PromptExample, text: str, bold: bool = False) -> Box:
    if not shown.images:
        return Box(text, bold)
    picture = f"{name}-pictures/{joint_key(shown.images)}.jpg"
    with atomic(TABLES / picture) as partial:
        partial.write_bytes(thumbnail_bytes(shown.images, 160, "JPEG", quality=85))
    return Box(text, bold, picture)


def write_settings(name: str, title: str, view: View, examples: Path, prompts: dict[str, PromptSet]) -> None:
    """Shows the first query for which every setting changes something."""
    data = Examples(examples)
    tried = [
        {setting: read_prompt(data, wanted, query) for setting, wanted in prompts.items()}
        for query in range(min(20, data.query_count))
    ]
    chosen = max(tried, key=lambda variants: len(set(variants.values())))
    [plain] = chosen["standard"].demonstrations
    rows = []
    for setting, prompt in chosen.items():
        [shown] = prompt.demonstrations
        query = prompt.query
        demo_image, query_image = (
            _box(name, one, "none" if not one.images else "" if one.images[0].path else "blank")
            for one in (shown, query)
        )
        texts = Box(shown.question, shown.question != plain.question), Box(shown.answer, shown.answer != plain.answer)
        rows.append([Box(setting), demo_image, *texts, query_image, Box(query.question)])
    header = ["Setting", "Demo image", "Demo question", "Demo answer", "Query image", "Query question"]
    notes = [f"From {written(view.dataset)}; changed text is bold.", *subset_notes([view])]
    write_sheet(name, Sheet(title, header, [rows], len(header), notes))


def choices(target: TargetResults, queries: int) -> tuple[list[dict[str, Sample]], str]:
    """For a seeded few queries of the first model and dataset, each method's sample; and a line that says so."""
    first = target.entries[0].label
    entries = [entry for entry in target.entries if (entry.label.model, entry.label.view) == (first.model, first.view)]
    samples = {written(entry.label.method): read_samples(entry.files[0]) for entry in entries}
    names = list(next(iter(samples.values())))[:queries]
    source = f"{written(first.model)} on {written(first.view.dataset)}; random queries; demonstrations in prompt order."
    by_query = [{method: found[name] for method, found in samples.items()} for name in names]
    return by_query, " ".join([source, *subset_notes([first.view])])


def write_choices(target: TargetResults) -> None:
    queries, source = choices(target, 3)
    shots = range(1, target.entries[0].label.demonstrations + 1)

    def row(method: str, sample: Sample, is_first: bool) -> list[Box]:
        query = _box(target.name, sample.query, f"{sample.query.question} ({sample.expected})") if is_first else Box("")
        shown = [_box(target.name, one, f"{one.question} {one.answer}") for one in sample.demonstrations]
        dropped = [Box("")] * (len(shots) - len(shown))
        score = "" if sample.score is None else f" ({sample.score:.0f})"
        return [query, Box(method), *shown, *dropped, Box(sample.prediction + score, sample.is_right)]

    blocks = [
        [row(method, sample, number == 0) for number, (method, sample) in enumerate(methods.items())]
        for methods in queries
    ]
    header = ["Query (answer)", "Method", *(f"Demo {number}" for number in shots), "Prediction (score)"]
    write_sheet(target.name, Sheet(target.title, header, blocks, len(header), [source]))
