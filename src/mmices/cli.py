"""The `mmices` command. Data goes to standard output and progress to standard error. Imports wait for their command."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mmices import __version__
from mmices.errors import InputError, explain, require_known, suggestion
from mmices.metrics.metrics import METRICS

if TYPE_CHECKING:
    from mmices.config.schema import Config

app = typer.Typer(
    help="Study in-context learning in vision-language models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

ConfigFiles = Annotated[
    list[Path] | None, typer.Option("--configfile", help="A YAML file to merge over the defaults; may be repeated.")
]


def _config(files: list[Path] | None) -> "Config":
    from mmices.config.loading import load_config

    return load_config(files or [])


def _print_lines(records: Iterable[dict[str, Any]]) -> None:
    sys.stdout.writelines(json.dumps(record) + "\n" for record in records)


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(__version__)


Profile = Annotated[str | None, typer.Option(help="`slurm`, or a Snakemake profile of your own.")]
_FOR_SNAKEMAKE = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.command(context_settings=_FOR_SNAKEMAKE)
def run(context: typer.Context, configfile: ConfigFiles = None, profile: Profile = None) -> None:
    """Run TARGET in the current folder. Other options go to Snakemake; with no target, lists them."""
    _snakemake(context.args, configfile, profile)


@app.command(context_settings=_FOR_SNAKEMAKE)
def adopt(context: typer.Context, target: str, configfile: ConfigFiles = None, profile: Profile = None) -> None:
    """After an upgrade or an edit: answer a sample of TARGET anew, and keep the stored answers if it agrees."""
    _snakemake(["adopt", target, *context.args], configfile, profile)


def _snakemake(arguments: list[str], configfile: list[Path] | None, profile: str | None) -> None:
    from mmices.files import bundled

    _config(configfile)  # our messages name the line; Snakemake's own reading of the file would not
    command = [sys.executable, "-m", "snakemake", *arguments, "--snakefile", str(bundled("Snakefile"))]
    if profile == "slurm" and not Path(profile, "config.yaml").exists():
        profile = str(bundled(profile))
    if profile:
        command += ["--profile", profile]
    if configfile:
        command += ["--configfile", *map(str, configfile)]
    os.execv(sys.executable, command)


@app.command()
def plan(targets: list[str], configfile: ConfigFiles = None) -> None:
    """Show what is done and what is left: cells, jobs, downloads, disk and rough GPU hours. Runs nothing."""
    from mmices.workflow.forecast import forecast
    from mmices.workflow.requests import make_plan

    print(forecast(make_plan(_config(configfile), targets)))


@app.command()
def predictions(
    target: Annotated[str, typer.Argument(help="An experiment, a table, or a file in results/scores.")],
    configfile: ConfigFiles = None,
) -> None:
    """Print stored predictions as JSON lines."""
    from mmices.workflow.predictions import predictions_of

    _print_lines(predictions_of(target, lambda: _config(configfile)))


@app.command()
def generate(
    prompts: Annotated[Path, typer.Argument(help="Rows of id, prompt or messages, images and max_new_tokens.")],
    model: Annotated[str, typer.Option(help="A model's name in the config.")],
    raw: Annotated[bool, typer.Option("--raw", help="Let a chat model continue text without its template.")] = False,
    configfile: ConfigFiles = None,
) -> None:
    """Answer your own prompts. Prints JSON lines of id, text and tokens."""
    from mmices.inference.prompt_file import generate_file
    from mmices.options.models import LocalOptions

    models = _config(configfile).models
    if model not in models:
        raise InputError(f"no model is named '{model}'; {suggestion(model, models)}")
    if not isinstance(options := models[model], LocalOptions):
        raise InputError(
            f"'{model}' has no weights here and cannot continue a text; for a served model, use mmices.Model"
        )
    _print_lines(generate_file(prompts, model, options, raw))


@app.command()
def score(
    file: Annotated[Path, typer.Argument(help="Rows of prediction and answers.")],
    metric: Annotated[str, typer.Option(help=f"One of {', '.join(METRICS)}; or FILE.py:NAME.")],
    per_item: Annotated[bool, typer.Option("--per-item", help="Include each row's score.")] = False,
    configfile: ConfigFiles = None,
) -> None:
    """Score predictions from anywhere. Prints a JSON object."""
    from mmices.metrics.score_file import score_file

    name = metric if ":" in metric else require_known(metric.lower(), METRICS, "--metric")
    result = score_file(file, name, _config(configfile).downloads)
    _print_lines([{key: value for key, value in result.items() if per_item or key != "scores"}])


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    browser: Annotated[bool, typer.Option(help="Open a browser, as well as printing the address.")] = True,
    configfile: ConfigFiles = None,
) -> None:
    """Open MLflow on the runs table. Listens on this machine only."""
    from mmices.tracking.ui import serve

    serve(_config(configfile).mlflow, port, browser)


def _one_file_each(arguments: list[str]) -> list[str]:
    """Snakemake takes several files after one --configfile, and typer takes one."""
    spelled: list[str] = []
    for argument in arguments:
        is_further = spelled[-2:-1] == ["--configfile"] and argument.endswith((".yaml", ".yml"))
        spelled += ["--configfile", argument] if is_further else [argument]
    return spelled


def main() -> None:
    try:
        app(_one_file_each(sys.argv[1:]))
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        sys.exit(f"Error: {message}")
