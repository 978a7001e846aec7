"""bwa mem's settings for seeding and chaining, and those that it derives from them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hetbench import Parameter

LARGEST = 1_000_000
PARAMETERS = [
    Parameter("k", int, "shortest seed", minimum=1, maximum=LARGEST),
    Parameter("r", float, "re-seed matches at least k × r long", minimum=0, maximum=1000),
    Parameter("y", int, "occurrence bound of round 3; 0 is off", minimum=0, maximum=LARGEST),
    Parameter("c", int, "most occurrences located for a match", minimum=1, maximum=LARGEST),
    Parameter("w", int, "band width", minimum=0, maximum=LARGEST),
    Parameter("D", float, "drop chains below this share of a rival", minimum=0, maximum=1000),
    Parameter("W", int, "least chain weight", minimum=0, maximum=LARGEST),
]
DEFAULTS: Mapping[str, Any] = {"k": 19, "r": 1.5, "y": 20, "c": 500, "w": 100, "D": 0.5, "W": 0}

RESEED_OCCURRENCES = 10  # bwa's -s
MAX_GAP = 10_000  # bwa's -G
MATCH_SCORE, MISMATCH_PENALTY, AMBIGUOUS_PENALTY, GAP_OPEN, GAP_EXTEND = 1, 4, 1, 6, 1
# The long-read seed filter aligns a seed with flanks, unless that makes a piece this long.
SEED_FLANK, LONGEST_PIECE = 50, 200


class Options(NamedTuple):
    shortest_seed: int
    reseed_length: int
    reseed_occurrences: int
    round3_occurrences: int
    most_located: int
    band: int
    drop_ratio: np.float32
    least_weight: int


def from_params(params: Mapping[str, Any]) -> Options:
    """The options of a problem. `s`, which users do not set, is 0 to turn round 2 off."""
    return Options(
        shortest_seed=params["k"],
        reseed_length=int(float(np.float32(params["k"]) * np.float32(params["r"])) + 0.499),
        reseed_occurrences=params.get("s", RESEED_OCCURRENCES),
        round3_occurrences=params["y"],
        most_located=params["c"],
        band=params["w"],
        drop_ratio=np.float32(params["D"]),
        least_weight=params["W"],
    )
