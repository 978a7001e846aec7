"""bwa mem's settings for seeding, chaining and extension, and those that it derives from them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench import Array, InputError, Parameter

LARGEST = 1_000_000
# bwa holds the first two in a signed byte. With the others, no score of any read passes 31 bits.
LARGEST_SCORE, LARGEST_PENALTY = 127, 1000
PARAMETERS = [
    Parameter("k", int, "shortest seed", minimum=1, maximum=LARGEST),
    Parameter("r", float, "re-seed matches at least k × r long", minimum=0, maximum=1000),
    Parameter("y", int, "occurrence bound of round 3; 0 is off", minimum=0, maximum=LARGEST),
    Parameter("c", int, "most occurrences located for a match", minimum=1, maximum=LARGEST),
    Parameter("w", int, "band width", minimum=0, maximum=LARGEST),
    Parameter("D", float, "drop chains below this share of a rival", minimum=0, maximum=1000),
    Parameter("W", int, "least chain weight", minimum=0, maximum=LARGEST),
    Parameter("d", int, "z-drop; 0 is off", minimum=0, maximum=LARGEST),
    Parameter("A", int, "match score", minimum=1, maximum=LARGEST_SCORE),
    Parameter("B", int, "mismatch penalty", minimum=0, maximum=LARGEST_SCORE),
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
MAX_GAP = 10_000  # bwa's -G
AMBIGUOUS_PENALTY = 1
# The long-read seed filter aligns a seed with flanks, unless that makes a piece this long.
SEED_FLANK, SEED_WINDOW_LIMIT = 50, 200


class Scoring(NamedTuple):
    """A gap of n bases costs its opening plus n extensions."""

    match: int
    mismatch: int
    deletion_open: int
    insertion_open: int
    deletion_extend: int
    insertion_extend: int
    left_clip: int
    right_clip: int
    z_drop: int


class Options(NamedTuple):
    min_seed_length: int
    reseed_length: int
    reseed_occurrences: int
    round3_occurrences: int
    max_occurrences: int
    band: int
    drop_ratio: np.float32
    min_chain_weight: int
    scoring: Scoring


def as_in_bwa(given: Mapping[str, object]) -> dict[str, Any]:
    """Checked parameters, in which the match score multiplies the penalties that are not given."""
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


def from_params(params: Mapping[str, Any]) -> Options:
    """The options of a problem. `s`, which users do not set, is 0 to turn round 2 off."""
    pairs = (*_pair(params, "O", 0), *_pair(params, "E", 1), *_pair(params, "L", 0))
    return Options(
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


def min_seed_scores(options: Options, bounds: Array) -> Array | None:
    """A score for each read, 0 where the filter does not run; None if it runs for no read."""
    lengths = np.diff(bounds)
    if not _least_scores(options, lengths.max(initial=0, keepdims=True))[0]:
        return None
    return _least_scores(options, lengths)


def _least_scores(options: Options, lengths: Array) -> Array:
    if options.min_chain_weight:
        fixed = np.float32(1.1) * np.float32(options.min_chain_weight)
        threshold = np.full(len(lengths), fixed, np.float64)
    else:
        threshold = 5.5 * np.log(np.maximum(lengths, 2))
    is_long = threshold <= np.float32(0.05) * lengths.astype(np.float32)
    return np.where(is_long, options.scoring.match * threshold + 0.499, 0).astype(np.uint32)


def _pair(params: Mapping[str, Any], name: str, least: int) -> tuple[int, int]:
    number = Parameter(name, int, minimum=least, maximum=LARGEST_PENALTY)
    first, comma, second = str(params[name]).partition(",")
    return number.parse(first), number.parse(second if comma else first)
