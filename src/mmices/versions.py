"""Fingerprints of code, so that results go stale when it changes and stay when only its comments do."""

import ast
from functools import cache
from importlib import metadata
from pathlib import Path

from mmices.files import digest, files_under

PACKAGE = Path(__file__).parent

# What each kind of result depends on, beyond its inputs.
_CODE = {
    "examples": ["datasets", "images.py", "records.py", "draws.py"],
    "pictures": ["images.py"],
    "features": ["features", "tasks.py"],
    "encoders": ["features/clip.py", "features/encoders.py"],
    "selection": ["selection", "draws.py", "records.py"],
    "prompts": ["prompts"],
    "model images": ["models/networks", "models/text/chat.py", "features/clip.py"],
    "fast": ["engine", "models", "features/clip.py", "inference/engines.py"],
    "reference": ["inference/reference", "models/text", "models/networks/pretrained.py", "features/clip.py"],
    "generations": ["inference", "engine", "models", "features/clip.py"],
    "scores": ["metrics", "tasks.py"],
    "reporting": ["reporting", "targets"],
}


def source_digest(path: Path) -> str:
    """Of a Python file's syntax, without comments, docstrings and layout; of any other file's bytes."""
    if path.suffix != ".py":
        return digest(path.read_bytes().replace(b"\r\n", b"\n"))
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return digest(ast.unparse(tree))


_own_source = cache(source_digest)


@cache
def code_version(result: str | None = None) -> str:
    """Of the code behind one kind of result, or of the whole package."""
    roots = [PACKAGE / name for name in _CODE[result]] if result else [PACKAGE]
    return digest([_own_source(file) for file in files_under(roots) if "__pycache__" not in file.parts])


@cache
def library_versions(*names: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in names}
