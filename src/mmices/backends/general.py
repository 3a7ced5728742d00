"""Any causal model's own forward pass, with cached image features, batches and shared prefixes."""

from mmices.backends.backend import Backend

BACKEND = Backend("general", "mmices.backends.engines.general:GeneralEngine", shares_work=True, ranks=True, slowdown=2)
