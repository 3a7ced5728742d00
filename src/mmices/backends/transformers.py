"""transformers' `generate`, one prompt at a time."""

from mmices.backends.backend import Backend

BACKEND = Backend("transformers", "mmices.backends.engines.transformers:TransformersEngine", ranks=True, slowdown=30)
