"""The options of the GPU variants, which `bench compare -p` can sweep."""

from hetbench import Option

TUNED = (
    Option("block", 128, "threads per block of the seeding kernel", minimum=32, maximum=1024),
    Option(
        "unit_threads",
        1024,
        "seeding threads per compute unit; with more, each gets fewer registers",
        minimum=32,
        maximum=2048,
    ),
)
PAPER = (
    Option("blocks", 64, "blocks in the grid", minimum=1, maximum=1 << 20),
    Option("block", 64, "threads per block", minimum=1, maximum=512),
)
