"""The constants that the host and the kernels share, and the compiled kernels."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from align_bwamem import options
from align_bwamem.common.tables import TableLayout
from align_bwamem.gpu.structs import Dtypes, read_structs, size_checks
from hetbench import Accelerator, Buffer

KERNELS = Path(__file__).parent.parent / "kernels"

BLOCK = 128  # threads per block, for the kernels that have no reason to differ
WARP = 32
GROUP_BASES = 32  # see packed_bases.h
PREFIX_SUM_CHUNK = 64
# Each read has this much of the SMEM pool reserved, which is several times what it usually needs.
SMEMS_PER_READ, BASES_PER_SMEM = 12, 12
# A thread of `find_smems` takes up to this many index steps before its warp does anything else.
STEPS_PER_TURN = 8
READ_BINS = 33  # a read's bin is the bit length of its work
TEAM_BLOCK = 32  # threads per block, in the kernels that give a heavy read a block
MIN_KEYS_PER_NODE, MAX_KEYS_PER_NODE = 4, 9  # as in bwa's B-tree
# A block of `extend_short` has 32 KiB of shared memory, the most that OpenCL guarantees. A column
# of the Smith-Waterman matrix takes one word.
EXTENSION_BLOCK, SHARED_COLUMNS = 128, 8192
# The sides of seeds are classed by length. One warp of the longest class fills the shared memory.
COLUMNS_PER_CLASS = 16
SIZE_CLASSES = SHARED_COLUMNS // WARP // COLUMNS_PER_CLASS + 1
LONG_BIN = SIZE_CLASSES**2  # the other bins are the pairs of a left and a right class
MAX_SPECULATIVE_READ_LENGTH = 500
MIN_PAIRING_CAPABILITY = 90

Argument = Buffer | np.generic


def has_teams(device: Accelerator) -> bool:
    """A CPU runs a block's threads one after another, so a team would gain nothing there."""
    return device.info.identity != "cpu"


def pairs_scores(device: Accelerator) -> bool:
    """Whether it has the instructions of kernels/score_pairs.h."""
    return device.compute_capability >= MIN_PAIRING_CAPABILITY


def defines_and_dtypes(
    file: str, layout: TableLayout, with_teams: bool, with_pairs: bool = False
) -> tuple[dict[str, object], Dtypes]:
    """The macros that a file's kernels need, and the dtypes that their structs then have."""
    constants = {
        "WIDE_ROWS": int(layout.is_wide),
        "SUPERBLOCK_SHIFT": layout.superblock_shift,
        "PREFIX_SUM_CHUNK": PREFIX_SUM_CHUNK,
        "SMEMS_PER_READ": SMEMS_PER_READ,
        "BASES_PER_SMEM": BASES_PER_SMEM,
        "READ_BINS": READ_BINS,
        "STEPS_PER_TURN": STEPS_PER_TURN,
        "TEAM_BLOCK": TEAM_BLOCK,
        "HAS_TEAMS": int(with_teams),
        "PAIRS_SCORES": int(with_pairs),
        "MIN_KEYS_PER_NODE": MIN_KEYS_PER_NODE,
        "MAX_KEYS_PER_NODE": MAX_KEYS_PER_NODE,
        "EXTENSION_BLOCK": EXTENSION_BLOCK,
        "SHARED_COLUMNS": SHARED_COLUMNS,
        "COLUMNS_PER_CLASS": COLUMNS_PER_CLASS,
        "SIZE_CLASSES": SIZE_CLASSES,
        "LONG_BIN": LONG_BIN,
        "MAX_SPECULATIVE_READ_LENGTH": MAX_SPECULATIVE_READ_LENGTH,
        "SEED_FILTER_BLOCKS": options.SEED_FILTER_BLOCKS,
        "AMBIGUOUS_PENALTY": options.AMBIGUOUS_PENALTY,
        "SEED_FLANK": options.SEED_FLANK,
        "SEED_WINDOW_LIMIT": options.SEED_WINDOW_LIMIT,
    }
    row_type = "u64" if layout.is_wide else "u32"
    headers = "".join(_with_headers(file, {}).values())
    dtypes = read_structs(headers, row_type, constants)
    return {**constants, "ROW_TYPE": row_type, "CHECK_STRUCT_SIZES": size_checks(dtypes)}, dtypes


def _with_headers(file: str, texts: dict[str, str]) -> dict[str, str]:
    """Add to `texts` that of a file in KERNELS, and of all there that it includes."""
    if file not in texts and (KERNELS / file).is_file():
        texts[file] = (KERNELS / file).read_text(encoding="utf-8")
        for header in re.findall(r'#include "(.+)"', texts[file]):
            _with_headers(header, texts)
    return texts


def group_count(bases: int) -> int:
    """The groups of a packed sequence: its bases rounded up, and an empty group at each end."""
    return bases // GROUP_BASES + 3


class Kernels:
    """One file's kernels, compiled for one layout of the index. `dtypes` has their structs."""

    def __init__(
        self, device: Accelerator, file: str, layout: TableLayout, defines: Mapping[str, object]
    ) -> None:
        common, self.dtypes = defines_and_dtypes(
            file, layout, has_teams(device), pairs_scores(device)
        )
        self._device = device
        self._program = device.compile(KERNELS / file, {**common, **defines})

    def launch(self, name: str, threads: int, block: int = BLOCK, /, **arguments: Argument) -> None:
        self._device.launch(self._program, name, arguments, threads=threads, block=block)
