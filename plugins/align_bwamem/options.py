"""bwa mem's options for seeding, chaining and extension, and the thresholds derived from them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench import Array, InputError, Parameter

MAX_VALUE = 1_000_000
MAX_SCORE = 127  # of -A and -B, which bwa stores in a signed byte
MAX_PENALTY = 1000  # of -O, -E and -L, so that every score of any read fits 31 bits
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
]
DEFAULTS: Mapping[str, Any] = {
    "k": 19, "r": 1.5, "y": 20, "c": 500, "w": 100, "D": 0.5, "W": 0,
    "d": 100, "A": 1, "B": 4, "O": "6", "E": "1", "L": "5",
}  # fmt: skip
SCALED_BY_MATCH_SCORE = "dBOEL"

RESEED_OCCURRENCES = 10  # bwa's -s
MAX_GAP = 10_000  # bwa's -G: seeds this far apart are never chained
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


def from_command_line(given: Mapping[str, object]) -> dict[str, Any]:
    """Validated parameters for the flags given. As in bwa, -A scales the default penalties."""
    params: dict[str, Any] = {}
    for parameter in PARAMETERS:
        name, value = parameter.name, given.get(parameter.name)
        if value is None and name in SCALED_BY_MATCH_SCORE:
            value = int(DEFAULTS[name]) * int(str(given.get("A") or 1))
        try:
            params[name] = parameter.parse(DEFAULTS[name] if value is None else value)
        except InputError as error:
            hint = "; -A multiplies it unless it is given" * (given.get(name) is None)
            raise InputError(f"-{error}{hint}") from None
    from_params(params)
    return params


def from_params(params: Mapping[str, Any]) -> BwaOptions:
    """The options in a problem's parameters. The internal parameter `s` = 0 stops re-seeding."""
    pairs = (
        *_parse_pair(params, "O", 0),
        *_parse_pair(params, "E", 1),
        *_parse_pair(params, "L", 0),
    )
    return BwaOptions(
        min_seed_length=params["k"],
        reseed_length=int(float(np.float32(params["k"]) * np.float32(params["r"])) + 0.499),
        reseed_occurrences=params.get("s", RESEED_OCCURRENCES),
        round3_occurrences=params["y"],
        max_occurrences=params["c"],
        band=params["w"],
        drop_ratio=np.float32(params["D"]),
        min_chain_weight=params["W"],
        scoring=Scoring(params["A"], params["B"], *pairs, params["d"]),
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


def _parse_pair(params: Mapping[str, Any], name: str, minimum: int) -> tuple[int, int]:
    """The two numbers of a parameter that is written as "N" or "N,M"."""
    number = Parameter(name, int, minimum=minimum, maximum=MAX_PENALTY)
    first, comma, second = str(params[name]).partition(",")
    return number.parse(first), number.parse(second if comma else first)
