"""In-context learning in vision-language models."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmices.api import embed_images, embed_texts, select

__all__ = ["embed_images", "embed_texts", "select"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Imports the API on first use, so that the command line and the workflow start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'mmices' has no attribute '{name}'")
    from mmices import api

    return getattr(api, name)
