"""Telling a user, before any GPU time is spent, that stored answers will go unused and could be adopted."""

from collections.abc import Iterator
from contextlib import suppress

from mmices.backends.backend import backend_for
from mmices.download.weights import read_weights
from mmices.errors import InputError
from mmices.grouping import grouped
from mmices.models.family import family_of
from mmices.models.model import Model
from mmices.results import PREDICTIONS
from mmices.workflow.estimates import inference_minutes
from mmices.workflow.plan import Plan
from mmices.workflow.progress import duration


def outdated_answers(plan: Plan) -> Iterator[str]:
    if not PREDICTIONS.exists():
        return
    for name, cells in grouped(plan.pending_cells, lambda cell: cell.model).items():
        options = plan.config.models[name]
        pins = {role: plan.paths.pin(*location) for role, location in family_of(options).locations(options).items()}
        if not backend_for(options).stored or not all(pin.exists() for pin in pins.values()):
            continue
        with suppress(InputError):  # the model's own check reports it
            model = Model(name, options, {role: read_weights(pin) for role, pin in pins.items()})
            if change := _change(model):
                prompts = sum(plan.paths.source(cell.view).size.queries for cell in cells)
                target = next((one.name for one in plan.goals.targets if cells[-1] in one.cells), "TARGET")
                yield (
                    f"{name}: {change} Computing this run's {prompts:,} prompts again would take about "
                    f"{duration(60 * inference_minutes(plan.paths, cells))} on a GPU. `mmices adopt {target}`, with "
                    "this run's options, answers a sample anew and keeps the stored answers if it agrees."
                )


def _change(model: Model) -> str | None:
    from mmices.store.folders import Folders
    from mmices.store.identity import Identity

    # Only a compute node can tell what `auto` means.
    dtype = getattr(model.options, "dtype", None)
    identities = [Identity.of(model, one) for one in (["bfloat16", "float32"] if dtype == "auto" else [dtype])]
    found = list(map(Folders, identities))
    outdated = [folder for folders in found for folder in folders.outdated]
    fullest = max(outdated, key=lambda folder: len(folder.seconds), default=None)
    # If as many have been computed again, the user has made their choice.
    if fullest is None or len(fullest.seconds) <= sum(len(one.seconds) for each in found for one in each.usable):
        return None
    changes = " and ".join(identities[0].arithmetic.changes_since(fullest.identity.arithmetic))
    return (
        f"{len(fullest.seconds):,} stored answers, which took {duration(sum(fullest.seconds))}, "
        f"will not be used, because {changes}."
    )
