"""Helpers for the tests of plugins whose inputs are made by an array library."""

import importlib
import importlib.util

import pytest

from support import absent, inventory, require

MODULES = {"torch": "torch", "jax": "jax.numpy", "cupy": "cupy"}


def home():
    return "cpu" if "cuda" in inventory().missing else "cuda:0"


def require_library(library):
    if library == "cupy":
        require("cuda")
    if not importlib.util.find_spec(library):
        (pytest.skip if library == "cupy" else absent)(f"{library} is not installed")


def verdict(task, function, backend=None, **declared):
    """The failure's kind and reason, or None and the row if the function is verified."""
    row = task.add(function, backend, **declared).verify()
    return row.failure, row.reason or row


def assert_verified(task, function, backend=None, **declared):
    kind, found = verdict(task, function, backend, **declared)
    assert kind is None, found
    return found


def assert_fails(task, function, kind, phrase="", backend=None, **declared):
    found = verdict(task, function, backend, **declared)
    assert (found[0], phrase in str(found[1])) == (kind, True), found
