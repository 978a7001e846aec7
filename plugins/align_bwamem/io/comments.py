"""Whether the comments that -C appends are SAM tags (SAM specification, 1.5)."""

import string

import numpy as np

from align_bwamem.io.text import TAB, name_and_comment
from align_bwamem.problem import Reads
from hetbench import Array
from hetbench.jit import bare, inline

_PREFIX_BYTES = len("BC:Z:")
_COLON, _CHARACTER, _TEXT, _HEX, _ARRAY, _COMMA = b":AZHB,"
_INTEGER, _FLOAT = b"if"


def _table(characters: str) -> Array:
    return np.isin(np.arange(256), list(characters.encode()))


_IS_LETTER, _IS_DIGIT = _table(string.ascii_letters), _table(string.digits)
_IS_SIGN, _IS_HEX, _IS_ELEMENT_TYPE = _table("+-"), _table(string.hexdigits), _table("cCsSiIf")
_IS_IN_FLOAT = _table(string.digits + "+-.eEinfaINFA")  # htslib also reads inf and nan
_IS_TEXT = np.arange(256) >= ord(" ")


@bare
def first_bad_comment(reads: Reads) -> int:
    """The first read whose comment is not tab-separated tags, or else the number of reads."""
    for read in range(len(reads.bounds) - 1):
        comment, start = name_and_comment(reads, read)[1], 0
        for end in range(len(comment) + 1):
            if end == len(comment) or comment[end] == TAB:
                if start < len(comment) and not _is_tag(comment[start:end]):
                    return read
                start = end + 1
    return len(reads.bounds) - 1


@inline
def _is_tag(field: Array) -> bool:
    if len(field) < _PREFIX_BYTES or field[2] != _COLON or field[4] != _COLON:
        return False
    if not _IS_LETTER[field[0]] or not (_IS_LETTER[field[1]] or _IS_DIGIT[field[1]]):
        return False
    kind, value = field[3], field[_PREFIX_BYTES:]
    if kind == _TEXT:
        return _all_in(_IS_TEXT, value)
    if kind == _CHARACTER:
        return len(value) == 1 and _all_in(_IS_TEXT, value)
    if kind == _HEX:
        return len(value) % 2 == 0 and _all_in(_IS_HEX, value)
    if kind == _ARRAY:
        return len(value) > 0 and _IS_ELEMENT_TYPE[value[0]] and _are_elements(value)
    return (kind == _INTEGER or kind == _FLOAT) and _is_number(value, kind == _FLOAT)  # noqa: SIM109


@inline
def _are_elements(value: Array) -> bool:
    """Whether an array's type is followed only by numbers, each after a comma."""
    end = len(value)
    for start in range(len(value) - 1, 0, -1):
        if value[start] == _COMMA:
            if not _is_number(value[start + 1 : end], value[0] == _FLOAT):
                return False
            end = start
    return end == 1


@bare
def _is_number(text: Array, is_float: bool) -> bool:
    digits = text[1:] if len(text) and _IS_SIGN[text[0]] else text
    return len(digits) > 0 and _all_in(_IS_IN_FLOAT if is_float else _IS_DIGIT, digits)


@inline
def _all_in(table: Array, text: Array) -> bool:
    are_in = True
    for character in text:
        are_in &= table[character]
    return are_in
