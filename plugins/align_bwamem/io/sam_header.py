"""The SAM header."""

import shlex
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from align_bwamem.index.genome import Contig
from align_bwamem.sam_settings import CONTROL_CHARACTER, SamSettings
from hetbench import InputError, InputWarning


def header(contigs: Sequence[Contig], settings: SamSettings, is_alt: Sequence[int] = ()) -> bytes:
    """Any @HD line and the @SQ lines, unless -H has those; the lines of -H and of -R; and @PG."""
    lines, given = [], sum(line.startswith("@SQ\t") for line in settings.header_lines)
    if given not in (0, len(contigs)):
        message = f"-H has {given:,} @SQ lines, and the index has {len(contigs):,} contigs"
        warnings.warn(message, InputWarning, 2)
    if settings.is_modern and any(line.startswith("@HD\t") for line in settings.header_lines):
        message = "-H has an @HD line; as in bwa, it follows the @SQ lines in unsorted SAM"
        warnings.warn(message, InputWarning, 2)
    elif settings.is_modern:
        lines.append(b"@HD\tVN:1.5\tSO:unsorted\tGO:query")
    for number, contig in enumerate(contigs):
        if contig.name in (b"*", b"="):
            raise InputError(f"SAM cannot hold a contig named {contig.name.decode()}; rename it")
        if CONTROL_CHARACTER.search(name := contig.name.decode(errors="replace")):
            raise InputError(f"the contig {name!r} has a control character in its name; rename it")
        if given:
            continue
        if contig.length:
            alt = b"\tAH:*" if number < len(is_alt) and is_alt[number] else b""
            lines.append(b"@SQ\tSN:%s\tLN:%d%s" % (contig.name, contig.length, alt))
        else:
            warnings.warn(f"SAM allows no empty contig, so {name!r} is left out", InputWarning, 2)
    typed = shlex.join(["bwa" if Path(sys.argv[0]).name == "bwa" else "bench", *sys.argv[1:]])
    command = CONTROL_CHARACTER.sub(" ", typed).replace("\t", r"\t")
    program = f"@PG\tID:hetbench\tPN:hetbench\tVN:{metadata.version('hetbench')}\tCL:{command}"
    lines += [
        line.encode(errors="surrogateescape")
        for line in (*settings.header_lines, settings.read_group, program)
        if line
    ]
    return b"".join(line + b"\n" for line in lines)
