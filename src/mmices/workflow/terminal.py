"""What of Snakemake's own messages reaches the terminal, and how a table is printed there."""

import logging
import re
import sys

from mmices.results import plain_table_file, table_files
from mmices.workflow.job import CLEAR_LINE

# These go only to Snakemake's own log. Whatever is not listed here is shown.
_CHATTER = re.compile(
    r"Select jobs to execute|Execute \d+ jobs|Building DAG|Using shell|Provided (cores|resources|remote)|Rules claiming"
    r"|Assuming unrestricted|Complete log|Elapsed time|Shutting down|Exiting because a job|Job failed, going on"
    r"|Job \d+ has been submitted|SLURM run ID|Will exit after|Removing output files of failed"
    r"|RuleException:\nCalledProcessError"
    r"|No SLURM account given|No account was given|Unable to guess SLURM account"  # SLURM then takes the user's default
)
_SHOWN_BY_PROGRESS = ("job_finished", "progress", "resources_info", "run_info")
LOGGER = logging.getLogger("snakemake.logging")


def hide_chatter(is_dry_run: bool) -> None:
    """A dry run keeps its counts of jobs."""

    def is_worth_saying(record: logging.LogRecord) -> bool:
        is_progress = str(getattr(record, "event", "")) in _SHOWN_BY_PROGRESS and not is_dry_run
        if is_progress or _CHATTER.match(record.getMessage()):
            return False
        if sys.stderr.isatty():
            sys.stderr.write(CLEAR_LINE)
        return True

    for handler in LOGGER.handlers:
        if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler):
            handler.addFilter(is_worth_saying)


def print_table(name: str) -> None:
    """As Markdown, unless a person is reading: its escapes are for a renderer."""
    is_plain = sys.stdout.isatty() and plain_table_file(name).exists()
    text = (plain_table_file(name) if is_plain else table_files(name)[1]).read_text(encoding="utf-8")
    print("\n" + text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
