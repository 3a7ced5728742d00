"""Finding records that stand one to a module, so that a new module is all that a new record takes."""

import importlib
import pkgutil
from typing import Any


def records_in(package: str, variable: str) -> dict[str, Any]:
    """By its `name`, the value of `variable` in each of the package's modules that defines it."""
    found = {}
    for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if entry.ispkg:
            continue
        record = getattr(importlib.import_module(f"{package}.{entry.name}"), variable, None)
        if record is None:
            continue
        if record.name != entry.name:  # a copied module that kept its name would replace the original
            raise ValueError(f"{package}.{entry.name}: {variable} is named '{record.name}', not as its module is")
        found[record.name] = record
    return found
