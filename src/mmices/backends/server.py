"""A server with OpenAI's chat API, asked from the submitting host."""

from mmices.backends.backend import Backend

BACKEND = Backend("server", "mmices.backends.engines.server:ServerAnswerer", on_gpu=False, is_paid=True, slowdown=0)
