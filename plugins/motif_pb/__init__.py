"""Pattern Branching motif search, as a hetbench plugin."""
