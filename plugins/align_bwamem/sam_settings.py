"""The options that affect only the SAM output, and the parsers of -I, -H and -R."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from align_bwamem.options import SEPARATOR
from hetbench import InputError

_SIZE = re.compile(r"\d+(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class SamSettings(NamedTuple):
    min_score: int = 30  # -T; -A multiplies this default
    print_secondaries: bool = False  # -a
    supplementary_as_secondary: bool = False  # -M
    soft_clip_supplementary: bool = False  # -Y
    read_group: str = ""  # -R, as `read_group_line` returns it
    keeps_mapq: bool = False  # -q: a supplementary hit's MAPQ may exceed the primary's
    primary_is_leftmost: bool = False  # -5
    mapq_length: int = 50  # -Q: from this length on, MAPQ is scaled down
    max_alternatives: Sequence[int] = (5, 200)  # -h: hits in XA, without and with an ALT hit
    unpaired_penalty: int = 17  # -U; -A multiplies this default
    max_anchors: int = 50  # -m, or 0 with -S
    skips_pairing: bool = False  # -P
    insert_size: tuple[float, float, int, int] | None = None  # -I, from `given_insert_size`
    read_comments: bool = False  # -C
    contig_comments: bool = False  # -V
    header_lines: Sequence[str] = ()  # -H, as `header_lines` returns them
    bwa_version: str = "0.7.17"
    lists_scores: bool = False  # -u: XB, with each hit's score and MAPQ, takes the place of XA
    alternative_share: float = 0.8  # -z: of the best score, which a hit needs to be listed

    @property
    def is_modern(self) -> bool:
        """Whether it has what bwa added after 0.7.17: an @HD line, MQ tags, -u and -z."""
        return self.bwa_version != "0.7.17"


def given_insert_size(given: str) -> tuple[float, float, int, int]:
    """For a value of -I: the mean, the deviation, and the highest and lowest proper size."""
    texts = SEPARATOR.split(given)
    if len(texts) > 4 or not all(_SIZE.fullmatch(text) and float(text) < 1e8 for text in texts):
        raise InputError(f"-I must be MEAN[,SD[,MAX[,MIN]]], as in 300,30.5, not {given!r}")
    mean, *rest = map(float, texts)
    deviation = rest[0] if rest else mean * 0.1
    high = rest[1] if rest[1:] else mean + 4 * deviation
    low = int(rest[2] + 0.499) if rest[2:] else max(int(mean - 4 * deviation + 0.499), 1)
    return mean, deviation, int(high + 0.499), low


def header_lines(values: Sequence[str]) -> list[str]:
    """The lines for the values of -H, each of which is a line or a file of them."""
    lines = []
    for value in values:
        if value.startswith("@"):
            lines.append(value)
        else:
            text = Path(value).read_text(encoding="utf-8-sig", errors="surrogateescape")
            found = [line for line in text.split("\n") if line.startswith("@")]
            if "\0" in text:
                raise InputError(f"-H {value}: is not plain UTF-8 text")
            if text.strip() and not found:
                raise InputError(f"-H {value}: has no header line, which starts with '@'")
            lines += found
    lines = [line for given in lines for line in _unescaped(given).split("\n")]
    if bad := [line for line in lines if not line.startswith("@")]:
        raise InputError(f"-H has the line {bad[0]!r}, which does not start with '@'")
    return lines


def _unescaped(line: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if escape[1] not in _ESCAPES:
            raise InputError(rf"-H has {escape[0]}, which bwa would drop; write \\ for a backslash")
        return _ESCAPES[escape[1]]

    return re.sub(r"\\(.?)", character, line)


def read_group_line(given: str) -> str:
    r"""The header line for a value of -R, in which \t stands for a tab."""
    line = given.replace(r"\t", "\t")
    if "\\" in line or CONTROL_CHARACTER.search(line):
        raise InputError(r"-R must be one line of text, with no backslash except in \t")
    if not line.startswith("@RG\t") or not read_group_id(line):
        raise InputError(r"-R must start with @RG and have an ID, as in '@RG\tID:run1\tSM:sample'")
    if bad := [
        field for field in line.split("\t")[1:] if not re.match("[A-Za-z][A-Za-z0-9]:", field)
    ]:
        raise InputError(f"-R has the field {bad[0]!r}, which is not of the form SM:sample")
    return line


def read_group_id(line: str) -> str:
    return next((field[3:] for field in line.split("\t") if field.startswith("ID:")), "")


def read_group_tag(settings: SamSettings) -> bytes:
    """The RG tag with its leading tab, or nothing."""
    group = read_group_id(settings.read_group)
    return f"\tRG:Z:{group}".encode(errors="surrogateescape") if group else b""
