"""Imports the libraries that only some settings need."""

import importlib
from types import ModuleType

from hetbench import InputError


def require_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """The module, or an `InputError` that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module} ({error}); run `pip install {module}`, "
            f"or install hetbench with its extra `{extra}`"
        ) from None
