"""The settings of `find_motifs`, which are validated before any work begins."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from hetbench import InputError
from motif_pb.problem import check_length_and_mutations

DEFAULT_LENGTHS = range(8, 21)
DEFAULT_TOP = 5
MAX_TOP = 100


class Strands(StrEnum):
    both = "both"
    forward = "forward"


class Background(StrEnum):
    shuffle = "shuffle"
    genome = "genome"
    none = "none"


def default_mutations(length: int) -> int:
    """A quarter of the length, to the nearest whole number, with halves rounded down."""
    return (length + 1) // 4


def parse_lengths(length: int | str | range | None) -> range:
    """The motif lengths to search, from a number, a range, or text such as "12" or "8-16"."""
    if length is None:
        lengths = DEFAULT_LENGTHS
    elif isinstance(length, range):
        lengths = length
    elif match := re.fullmatch(r"\s*(-?\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", str(length)):
        lengths = range(int(match[1]), int(match[2] or match[1]) + 1)
    else:
        raise InputError(f"l must be a length or a range, such as 12 or 8-16, not {length!r}")
    if not lengths or lengths.step != 1:
        raise InputError(f"a range of l must rise in steps of 1, such as 8-16, not {length!r}")
    return lengths


@dataclass(frozen=True)
class Settings:
    lengths: range
    mutations: int | None
    strands: str
    background: str
    control: Path | None
    seed: int
    top: int
    sample: bool = True
    genome: Path | None = None

    def __post_init__(self) -> None:
        if len(self.lengths) > 1 and (self.mutations or 0) > self.lengths[0] > 0:
            raise InputError(
                f"k must be from 0 to l, which is {self.lengths[0]} at the shortest of the lengths "
                f"{self.lengths[0]}-{self.lengths[-1]}, not {self.mutations}"
            )
        for length in self.lengths:
            check_length_and_mutations(length, self.mutations_at(length))
        for name, choices in (("strands", Strands), ("background", Background)):
            if (value := getattr(self, name)) not in list(choices):
                raise InputError(f"{name} must be {' or '.join(choices)}, not {value!r}")
        if not 1 <= self.top <= MAX_TOP:
            raise InputError(f"top must be from 1 to {MAX_TOP}, not {self.top}")
        if self.seed < 0:
            raise InputError(f"the seed must not be negative, but is {self.seed}")
        if self.background != Background.shuffle and self.control:
            raise InputError(
                f"a control is a background; drop --control or --background {self.background}"
            )
        if self.background == Background.genome and not self.genome:
            raise InputError("--background genome needs --genome")
        if self.background == Background.none and len(self.lengths) > 1:
            raise InputError(
                "scores at different lengths cannot be compared without a background; "
                "give one length with -l, or drop --background none"
            )

    def mutations_at(self, length: int) -> int:
        return default_mutations(length) if self.mutations is None else self.mutations
