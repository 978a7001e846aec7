"""bwa mem's options for seeding, chaining and extension, and the thresholds derived from them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench import Array, InputError, Parameter

MAX_VALUE = 1_000_000
MAX_INTEGER = 2**31 - 1
MAX_SCORE = 127  # of -A and -B, which bwa stores in a signed byte
MAX_PENALTY = 1000  # of -O and -E, so that every score of any read fits 31 bits
PARAMETERS = [
    Parameter("k", int, "minimum seed length", minimum=1, maximum=MAX_VALUE),
    Parameter("r", float, "re-seed SMEMs of at least k × r bases", minimum=0, maximum=1000),
    Parameter(
        "y",
        int,
        "third-round seeds occur fewer times than this; 0 is off",
        minimum=0,
        maximum=MAX_VALUE,
    ),
    Parameter("c", int, "maximum occurrences used per SMEM", minimum=1, maximum=MAX_VALUE),
    Parameter("w", int, "band width", minimum=0, maximum=MAX_VALUE),
    Parameter(
        "D",
        float,
        "drop a chain lighter than this fraction of an overlapping one",
        minimum=0,
        maximum=1000,
    ),
    Parameter("W", int, "minimum chain weight", minimum=0, maximum=MAX_VALUE),
    Parameter("d", int, "z-drop; 0 is off", minimum=0, maximum=MAX_VALUE),
    Parameter("A", int, "match score", minimum=1, maximum=MAX_SCORE),
    Parameter("B", int, "mismatch penalty", minimum=0, maximum=MAX_SCORE),
    Parameter("O", str, "gap open penalty: N, or DELETION,INSERTION"),
    Parameter("E", str, "gap extension penalty: N, or DELETION,INSERTION"),
    Parameter("L", str, "clipping penalty: N, or LEFT,RIGHT"),
    Parameter(
        "s", int, "re-seed SMEMs with at most this many occurrences", minimum=0, maximum=MAX_VALUE
    ),
    Parameter("G", int, "maximum gap within a chain", minimum=0, maximum=MAX_INTEGER),
    Parameter(
        "N", int, "keep fewer than this many overlapping chains", minimum=0, maximum=MAX_INTEGER
    ),
    Parameter(
        "X", float, "overlap that makes two hits rivals, as a fraction", minimum=0, maximum=1000
    ),
]
DEFAULTS: Mapping[str, Any] = {
    "k": 19, "r": 1.5, "y": 20, "c": 500, "w": 100, "D": 0.5, "W": 0,
    "d": 100, "A": 1, "B": 4, "O": "6", "E": "1", "L": "5",
}  # fmt: skip
# A problem's parameters may lack these, which then have their defaults.
OPTIONAL: Mapping[str, Any] = {"s": 10, "G": 10_000, "N": 2**30, "X": 0.5}
SCALED_BY_MATCH_SCORE = "dBOEL"
_LONG_READS = {"B": 1, "O": "1", "E": "1", "L": "0", "r": 10.0}
PRESETS: Mapping[str, Mapping[str, Any]] = {
    "pacbio": {**_LONG_READS, "k": 17, "W": 40},
    "pbref": {**_LONG_READS, "k": 17, "W": 40},
    "ont2d": {**_LONG_READS, "k": 14, "W": 20},
    "intractg": {"B": 9, "O": "16", "L": "5"},
}

# bwa takes any punctuation between two numbers. A full stop would be a misread fraction.
SEPARATOR = re.compile(r"(?<=\d)[^\w\s.](?=\d)")
SEED_FILTER_BLOCKS = 8  # see reference/local_alignment.py
AMBIGUOUS_PENALTY = 1  # for an N in the read
# The seed filter for long reads realigns each seed in a window with SEED_FLANK bases on each side.
# A seed whose window has SEED_WINDOW_LIMIT bases or more is kept without that test.
SEED_FLANK, SEED_WINDOW_LIMIT = 50, 200


class Scoring(NamedTuple):
    """The scores and penalties of alignment. A gap of n bases costs open + n × extend."""

    match: int
    mismatch: int
    deletion_open: int
    insertion_open: int
    deletion_extend: int
    insertion_extend: int
    left_clip: int
    right_clip: int
    z_drop: int


class BwaOptions(NamedTuple):
    """The options as the variants use them."""

    min_seed_length: int  # -k
    reseed_length: int  # an SMEM is re-seeded if it is at least this long (-k × -r),
    reseed_occurrences: int  # and occurs at most this often
    round3_occurrences: int  # -y: a third-round seed occurs less often than this
    max_occurrences: int  # -c: at most this many occurrences of an SMEM become seeds
    band: int  # -w
    drop_ratio: np.float32  # -D
    min_chain_weight: int  # -W
    scoring: Scoring
    max_gap: int  # -G: seeds this far apart are never chained
    max_contested: int  # -N
    overlap_fraction: np.float32  # -X


def default_scale(given: Mapping[str, object]) -> int:
    """What multiplies the default penalties: the match score, unless a preset is given."""
    return 1 if given.get("x") else int(str(given.get("A") or 1))


def from_command_line(given: Mapping[str, object]) -> dict[str, Any]:
    """Validated parameters for the flags given."""
    if (preset := given.get("x")) not in (None, *PRESETS):
        raise InputError(f"-x {preset}: no such preset; choose from: {', '.join(PRESETS)}")
    params: dict[str, Any] = {}
    for parameter in PARAMETERS:
        name, value = parameter.name, given.get(parameter.name)
        if value is None and name in OPTIONAL:
            continue
        if value is None:
            value = PRESETS.get(str(preset), {}).get(name)
        if value is None and name in SCALED_BY_MATCH_SCORE:
            value = int(DEFAULTS[name]) * default_scale(given)
        try:
            params[name] = parameter.parse(DEFAULTS[name] if value is None else value)
        except InputError as error:
            hint = "; -A multiplies it unless it is given" if given.get(name) is None else ""
            raise InputError(f"-{error}{hint}") from None
    from_params(params)
    return params


def from_params(params: Mapping[str, Any]) -> BwaOptions:
    """The options in a problem's parameters."""
    params = {**OPTIONAL, **params}
    pairs = (
        *parse_pair("-O", params["O"], 0),
        *parse_pair("-E", params["E"], 1),
        *parse_pair("-L", params["L"], 0, MAX_VALUE),
    )
    return BwaOptions(
        min_seed_length=params["k"],
        reseed_length=int(float(np.float32(params["k"]) * np.float32(params["r"])) + 0.499),
        reseed_occurrences=params["s"],
        round3_occurrences=params["y"],
        max_occurrences=params["c"],
        band=params["w"],
        drop_ratio=np.float32(params["D"]),
        min_chain_weight=params["W"],
        scoring=Scoring(params["A"], params["B"], *pairs, params["d"]),
        max_gap=params["G"],
        max_contested=max(params["N"], 1),
        overlap_fraction=np.float32(params["X"]),
    )


def min_seed_scores(options: BwaOptions, bounds: Array) -> Array | None:
    """For each read, the score that its seeds need to pass the seed filter for long reads.

    The score is 0 for a read that is too short to be filtered, and the result is None if all are.
    This is for the tuned variants: the reference works the threshold out for itself.
    """
    lengths = np.diff(bounds)
    if not _min_scores_by_length(options, lengths.max(initial=0, keepdims=True))[0]:
        return None
    return _min_scores_by_length(options, lengths)


def _min_scores_by_length(options: BwaOptions, lengths: Array) -> Array:
    if options.min_chain_weight:
        fixed = np.float32(1.1) * np.float32(options.min_chain_weight)
        threshold = np.full(len(lengths), fixed, np.float64)
    else:
        threshold = 5.5 * np.log(np.maximum(lengths, 2))
    is_long = threshold <= np.float32(0.05) * lengths.astype(np.float32)
    return np.where(is_long, options.scoring.match * threshold + 0.499, 0).astype(np.uint32)


def parse_pair(
    name: str, value: object, minimum: int, maximum: int = MAX_PENALTY
) -> tuple[int, int]:
    """The two numbers of an option that is written as "N" or "N,M"."""
    number = Parameter(name, int, minimum=minimum, maximum=maximum)
    texts = SEPARATOR.split(str(value), maxsplit=1)
    return parse_plain(number, texts[0]), parse_plain(number, texts[-1])


def parse_plain(parameter: Parameter, text: str) -> Any:
    """`parameter.parse`, without what only Python reads as a number: bwa would take 1_000 as 1."""
    if "_" in text or not text.isascii():
        raise InputError(f"{parameter.name} must be in plain digits, not {text!r}")
    return parameter.parse(text)
