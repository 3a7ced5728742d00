"""Our own engine."""

from mmices.backends.backend import Backend

BACKEND = Backend("fast", "mmices.backends.engines.fast:FastEngine", shares_work=True, ranks=True)
