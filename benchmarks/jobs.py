"""Running the workflow rule by rule, to see each one's time and memory."""

from collections.abc import Sequence

from benchmarks.measuring import mmices


def run_rules(targets: Sequence[str], rules: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Per rule, the seconds until it is done and the peak gigabytes of any one process."""
    return {rule: mmices("run", *targets, "--until", rule, "--configfile", "my.yaml") for rule in rules}
