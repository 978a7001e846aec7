"""What the host must know of the kernels: their definitions, and the sizes of their structures."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_bwamem import options
from align_bwamem.index.tables import TableLayout

KERNELS = Path(__file__).parent.parent / "kernels"

BLOCK = 128
SCAN_CHUNK = 64
# A read's own room for matches. It is several times what an ordinary read needs.
MATCHES_A_READ, BASES_A_MATCH = 12, 12
# Reads are binned by the bits of their number of seeds. Those below this bin stay in their order.
BINS, FIRST_LISTED_BIN = 33, 6
KEYS_A_NODE = 4  # at least
# A block that grows seeds has 32 KiB of shared memory, which OpenCL promises: a word a column.
GROW_BLOCK, GROW_WORDS, WARP = 128, 8192, 32
CLASS_COLUMNS = 16
CLASSES = GROW_WORDS // WARP // CLASS_COLUMNS + 1
LONGEST_GUESSED_READ = 500

STATUS = np.dtype(
    [
        ("seeds", "u8"),
        ("spare_used", "u4"),
        ("is_exhausted", "u4"),
        ("reads_in_bin", "u4", BINS + 1),
    ]
)
ROUND = np.dtype([("changes", "u4"), ("requests", "u4"), ("requests_in_bin", "u4", CLASSES**2 + 1)])


class Sizes(NamedTuple):
    """In bytes."""

    match: int
    seed: int
    node: int
    read_state: int = 24
    ranked: int = 8
    span: int = 16
    sprout: int = 48
    survivor: int = 32
    request: int = 16


def sizes(layout: TableLayout) -> Sizes:
    return Sizes(32, 32, 160) if layout.is_wide else Sizes(20, 32, 128)


def defines(layout: TableLayout) -> dict[str, int]:
    fixed = ("MAX_GAP", "AMBIGUOUS_PENALTY", "SEED_FLANK")
    return {
        "WIDE": int(layout.is_wide),
        "SUPERBLOCK_SHIFT": layout.superblock_shift,
        "SCAN_CHUNK": SCAN_CHUNK,
        "MATCHES_A_READ": MATCHES_A_READ,
        "BASES_A_MATCH": BASES_A_MATCH,
        "BINS": BINS,
        "FIRST_LISTED_BIN": FIRST_LISTED_BIN,
        "GROW_BLOCK": GROW_BLOCK,
        "GROW_WORDS": GROW_WORDS,
        "CLASS_COLUMNS": CLASS_COLUMNS,
        "CLASSES": CLASSES,
        "LONGEST_GUESSED_READ": LONGEST_GUESSED_READ,
        "LONGEST_PIECE": options.SEED_WINDOW_LIMIT,
        **{name: getattr(options, name) for name in fixed},
        **{f"{name.upper()}_BYTES": size for name, size in sizes(layout)._asdict().items()},
        "STATUS_BYTES": STATUS.itemsize,
    }
