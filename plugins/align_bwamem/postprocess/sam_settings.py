"""The options that affect only the SAM output, and the SAM header."""

import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from typing import NamedTuple

from align_bwamem.index.genome import Contig
from hetbench import InputError, InputWarning

MIN_SCORE = 30  # the default of -T, which is multiplied by the match score
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class SamSettings(NamedTuple):
    min_score: int = MIN_SCORE  # -T
    print_secondaries: bool = False  # -a
    supplementary_as_secondary: bool = False  # -M
    soft_clip_supplementary: bool = False  # -Y
    read_group: str = ""  # -R, as `read_group_line` returns it


def read_group_line(given: str) -> str:
    r"""The header line for a value of -R, in which \t stands for a tab."""
    line = given.replace(r"\t", "\t")
    if "\\" in line or _CONTROL.search(line):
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


def header(contigs: Sequence[Contig], settings: SamSettings) -> bytes:
    """The @SQ, @RG and @PG lines."""
    lines = []
    for contig in contigs:
        if contig.length:
            lines.append(b"@SQ\tSN:%s\tLN:%d" % (contig.name, contig.length))
        else:
            name = contig.name.decode(errors="replace")
            warnings.warn(f"SAM allows no empty contig, so {name!r} is left out", InputWarning, 2)
    command = _CONTROL.sub(" ", shlex.join(["bench", *sys.argv[1:]])).replace("\t", r"\t")
    program = f"@PG\tID:hetbench\tPN:hetbench\tVN:{metadata.version('hetbench')}\tCL:{command}"
    lines += [
        line.encode(errors="surrogateescape") for line in (settings.read_group, program) if line
    ]
    return b"".join(line + b"\n" for line in lines)
