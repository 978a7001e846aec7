"""The options of the GPU variants, which `bench compare -p` can sweep."""

from hetbench import Option

BLOCK = Option("block", 128, "threads in a block, a multiple of 32", minimum=32, maximum=1024)
TILE_ROWS = Option("tile_rows", 8, "rows of 128 windows in a pass", minimum=1, maximum=8)
PAPER_BLOCK = Option("block", 128, "threads in a block", minimum=1, maximum=1024)

TUNED = (BLOCK, TILE_ROWS)
PAPER = (PAPER_BLOCK,)
