"""Running a stage's function as a Snakemake job, with its log."""

import atexit
import faulthandler
import gc
import inspect
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from importlib.abc import MetaPathFinder
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TextIO

from mmices.devices import claimed_gpu
from mmices.errors import explain

ERROR = "Error: "  # begins the last entry in the log of a job that failed

CLEAR_LINE = "\r\x1b[K"
_NOT_NAMES = {"fingerprint", "batch", "weights", "code", "k", "shots", "shard"}
_NAMING_NO_FILE = ("check_selection", "select", "check_metric", "score", "infer", "infer_locally")


def run(function: str, snakemake: Any, without: Sequence[str] = ()) -> None:
    """Calls `module:name` with each wildcard, input, output and parameter that it has an argument of that name for.

    A parameter named `arguments` is a dictionary of further ones. One named `code` is the code that the run was
    planned with, and the job fails if that has been edited since. `without` names libraries that others import
    if they can and that this job never uses, which would take longer than the job itself.
    """
    # Collecting garbage among torch's million objects would take seconds, as they are imported and again at the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    wildcards = dict(snakemake.wildcards.items())
    about = subject_of(wildcards)
    with _logging_to(Path(snakemake.log[0])) as log, _unimportable(without):
        # On a node, standard error is SLURM's own log too.
        print(f"[{snakemake.rule}] {about}", file=sys.stderr if "SLURM_STEP_ID" in os.environ else log, flush=True)
        try:
            with claimed_gpu() if snakemake.resources.get("gpu") else nullcontext():
                _call(function, wildcards, snakemake)
        except KeyboardInterrupt:
            sys.exit(130)
        except _Terminated:
            _fail(log, "the job was stopped from outside: by you, or by SLURM for its time, its memory or another job")
        except Exception as error:
            message = explain(error)
            if message and snakemake.rule in _NAMING_NO_FILE:
                message = f"{wildcards.get('dataset', about)}: {message}"
            _fail(log, message or traceback.format_exc().rstrip())


def subject_of(wildcards: dict[str, str]) -> str:
    return " ".join(value for name, value in wildcards.items() if name not in _NOT_NAMES)


def _call(function: str, wildcards: dict[str, str], snakemake: Any) -> None:
    parameters = dict(snakemake.params.items())
    code = parameters.get("code")
    if code:
        code.require_unchanged()
    stage = resolve_name(function)
    files = {name: _paths(value) for name, value in (*snakemake.input.items(), *snakemake.output.items())}
    offered = wildcards | files | parameters | parameters.get("arguments", {})
    stage(**{name: offered[name] for name in inspect.signature(stage).parameters if name in offered})
    if code:
        code.require_unchanged()


class _Refusal(MetaPathFinder):
    """Makes libraries look as if they were not installed."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"this job runs without {name}", name=name)


@contextmanager
def _unimportable(names: Sequence[str]) -> Iterator[None]:
    refusal = _Refusal(names)
    sys.meta_path.insert(0, refusal)
    try:
        yield
    finally:
        sys.meta_path.remove(refusal)


def _paths(value: str | list[str]) -> Path | list[Path]:
    return Path(value) if isinstance(value, str) else list(map(Path, value))


def _fail(log: TextIO, message: str) -> None:
    """The run shows the message once, at its end. Other jobs may go on until then."""
    try:
        print(f"A job failed; {log.name} has the cause.", file=sys.stderr)
        print(f"\n\n{ERROR}{message}", file=log, flush=True)
    except OSError:  # the disk is full
        print(f"{ERROR}{message}", file=sys.stderr)
    sys.exit(1)


def has_started(log: Path) -> bool:
    """Snakemake leaves an empty log for a job that never ran."""
    return log.exists() and log.stat().st_size > 0


def cause_in(log: Path) -> str:
    if not has_started(log):
        return "the job never began. For a cluster job, see .snakemake/slurm_logs, and whether nodes share this folder."
    text = log.read_text(encoding="utf-8", errors="replace")
    _, found, message = text.partition(f"\n\n{ERROR}")
    if found:
        return message.rstrip()
    last_lines = "\n".join(text.strip().splitlines()[-8:])
    return f"the job ended with no message, as it does when it crashes or is killed. Its last lines:\n{last_lines}"


class _Terminated(BaseException):
    """SLURM ends a job with SIGTERM. As an exception, it lets finished work be written out."""


def _terminate(*_: object) -> None:
    raise _Terminated


class _Tee:
    """Standard error goes to the log. Whole lines go to the terminal too, but not progress bars."""

    def __init__(self, terminal: TextIO, log: TextIO) -> None:
        self._terminal = terminal
        self._log = log
        self._line = ""

    def write(self, text: str) -> int:
        with suppress(OSError, ValueError):  # a full disk, or a library that writes after the job's end
            self._log.write(text)
            self._log.flush()
        if self._line.startswith("\r") and text.strip() and not text.startswith("\r"):  # a message in a bar's midst
            self._line = ""
        *lines, self._line = (self._line + text).split("\n")
        self._line = "\r" if self._line.startswith("\r") else self._line
        for line in lines:
            if line and not line.startswith("\r"):  # in one piece, since jobs share the terminal
                self._terminal.write(f"{CLEAR_LINE if self._terminal.isatty() else ''}{line}\n")
        return len(text)

    def isatty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._terminal, name)


@contextmanager
def _logging_to(file: Path) -> Iterator[TextIO]:
    with file.open("w", encoding="utf-8", errors="replace") as log, redirect_stderr(_Tee(sys.stderr, log)):
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _terminate)
            faulthandler.enable(log)  # a crash inside a library
        yield log
