"""Reads the values of bools, tuples and files from what the user gave with `-p`."""

import ast
import contextlib
import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SHAPE = re.compile(r"\d+(x\d+)+")


def parse_bool(text: str) -> bool:
    if (truth := _TRUTHS.get(text.strip().lower())) is None:
        raise ValueError(text)
    return truth


def parse_tuple(text: str) -> tuple[Any, ...]:
    """`4x32`, `4,32`, `(4, 32)` or `4`."""
    text = text.strip()
    try:
        value = ast.literal_eval(text.replace("x", ",") if _SHAPE.fullmatch(text) else text)
    except (SyntaxError, TypeError, RecursionError):
        raise ValueError(text) from None
    members = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not all(isinstance(member, int | float | str) for member in members):
        raise ValueError(text)
    return members


def swept_tuples(value: Any) -> Sequence[object]:
    """Several if the value is `4x32,8x64` or a list of tuples, and otherwise the value alone."""
    if isinstance(value, str) and _SHAPE.search(value):
        return value.split(",")
    if isinstance(value, str):
        with contextlib.suppress(SyntaxError, ValueError, TypeError, RecursionError):
            value = ast.literal_eval(value.strip())
    is_list = isinstance(value, tuple | list) and value
    if is_list and all(isinstance(member, tuple | list) for member in value):
        return list(value)
    return [value]


def swept_files(text: str) -> Sequence[str]:
    """The files that a list with commas or a pattern names. A file's own name is never split."""
    if _exists(text):
        return [text]
    found = [[part] if _exists(part) else sorted(glob.glob(part)) for part in text.split(",")]  # noqa: PTH207
    if not any(found):
        return [text]
    # A part that names nothing stays, so that the error is about that file.
    return [
        file for part, files in zip(text.split(","), found, strict=True) for file in files or [part]
    ]


def _exists(text: str) -> bool:
    with contextlib.suppress(OSError):  # such as a name that is too long
        return Path(text).exists()
    return False
