"""In-context learning in vision-language models."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmices.library.matrices import embed_images, embed_texts, select
    from mmices.library.model import Model
    from mmices.library.results import load_results
    from mmices.library.selector import Selector

__all__ = ["Model", "Selector", "embed_images", "embed_texts", "load_results", "select"]
__version__ = "0.1.0"
_MODULES = {"Model": "model", "Selector": "selector", "load_results": "results"}


def __getattr__(name: str) -> Any:
    """Imports the library on first use, so that the command line and the workflow start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'mmices' has no attribute '{name}'")
    return resolve_name(f"mmices.library.{_MODULES.get(name, 'matrices')}:{name}")
