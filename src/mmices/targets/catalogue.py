"""From the names that users type to targets."""

from collections.abc import Iterable
from pathlib import Path

from mmices.config.schema import Config
from mmices.errors import InputError, suggestion
from mmices.results import COMPARISONS, VS_PAPER
from mmices.targets.declaration import Target, experiment_target
from mmices.targets.paper import PAPER, paper_target

COMMANDS = {
    "all": "every table and figure of the paper",
    "report": "one HTML page of all finished results",
    "verify": "the fast engine against the reference engine, on your weights",
    "adopt": "after an upgrade or an edit: keep the stored answers of the targets named with it, if a sample agrees",
}


def descriptions(config: Config) -> dict[str, str]:
    for name in config.experiments:
        if name in COMMANDS or name in PAPER:
            raise InputError(f"experiments.{name}: that name is taken by a built-in target")
        if name.endswith((COMPARISONS, VS_PAPER)):
            raise InputError(f"experiments.{name}: that ending is taken by the files beside a table")
    experiments = {
        name: f"{', '.join(one.models)} on {', '.join(one.datasets)}" for name, one in config.experiments.items()
    }
    return experiments | COMMANDS | {name: entry.title for name, entry in PAPER.items()}


def overview(config: Config) -> str:
    """What a bare `snakemake` prints."""
    described = descriptions(config)
    width = max(map(len, described))
    lines = [f"  {name:{width}}  {text}" for name, text in described.items()]
    return "\n".join(
        ["Name a target, as in `snakemake quickstart`. `mmices plan TARGET` shows what one would cost.", "", *lines]
    )


def find_targets(config: Config, names: Iterable[str]) -> list[Target]:
    """The tables and figures among the names, with `all` spelt out."""
    known = descriptions(config)
    found = dict[str, Target]()
    for name in names:
        if name not in known:
            raise InputError(f"no target is named '{name}'; {suggestion(Path(name).stem, known)}")
        if name == "all":
            found |= {one: target for one in PAPER if (target := paper_target(config, one)).rows}
        elif name in config.experiments:
            found[name] = experiment_target(config, name)
        elif name in PAPER:
            found[name] = paper_target(config, name)
            if not found[name].rows:
                raise InputError(f"{name}: nothing in paper.models and paper.datasets can fill it")
    return list(found.values())


def declared_targets(config: Config) -> list[Target]:
    """Every table and figure that the config can fill."""
    return find_targets(config, [*config.experiments, "all"])
