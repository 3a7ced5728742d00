"""The unmodified open_flamingo package, one prompt at a time."""

from mmices.backends.backend import Backend

BACKEND = Backend(
    "open_flamingo",
    "mmices.backends.engines.open_flamingo:OriginalEngine",
    ranks=True,
    slowdown=30,
    requirements="envs/open_flamingo.txt",
    further_source=("backends/engines/original.py",),
)
