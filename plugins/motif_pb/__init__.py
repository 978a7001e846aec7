"""Pattern Branching motif search, as a hetbench plugin and as Python functions."""

from motif_pb.api import find_motifs, format_motifs, save_logo
from motif_pb.discovery.findings import Findings, Match, Motif, Sample, Site

__all__ = [
    "Findings",
    "Match",
    "Motif",
    "Sample",
    "Site",
    "find_motifs",
    "format_motifs",
    "save_logo",
]
