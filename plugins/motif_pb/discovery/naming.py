"""Names motifs by the known ones that are nearest, with memelite's implementation of Tomtom."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

import numpy as np

from hetbench import Array
from motif_pb.discovery.extras import require_extra
from motif_pb.discovery.findings import Findings, Match, Motif
from motif_pb.discovery.known import KnownMotif

MAX_MATCHES = 3
# Tomtom judges a match against the columns of all known motifs. A small set is filled up to this
# many with random motifs, whose columns are about as sharp as those of real ones.
MIN_TARGETS = 50
DECOY_WIDTH = 10
DECOY_CONCENTRATION = 0.3
# A match may be expected by chance this often, among the known motifs or this many if that is more.
MAX_EXPECTED = 0.5
MIN_COMPARISONS = 1000


def require_memelite() -> ModuleType:
    return require_extra("memelite", "names", "naming motifs")


def with_names(findings: Findings, known: Sequence[KnownMotif], source: str) -> Findings:
    """The findings with each motif's matches. One that does not stand out gets none."""
    random = np.random.default_rng(0)
    shape = (max(MIN_TARGETS - len(known), 0), DECOY_WIDTH)
    decoys = random.dirichlet([DECOY_CONCENTRATION] * 4, shape)
    targets = [matrix.T for matrix in (*(motif.frequencies for motif in known), *decoys)]
    limit = MAX_EXPECTED / max(len(known), MIN_COMPARISONS)

    def named(motif: Motif) -> Motif:
        if motif.stands_out is False:
            return motif
        p_values = _p_values(motif.counts, targets, findings.strands)[: len(known)]
        nearest = np.argsort(p_values, kind="stable")[:MAX_MATCHES].tolist()
        matches = (
            Match(known[index].identifier, known[index].name, max(float(p_values[index]), 0))
            for index in nearest
            if p_values[index] <= limit
        )
        return replace(motif, known=tuple(matches))

    return replace(findings, motifs=tuple(map(named, findings.motifs)), known=source)


def _p_values(counts: Array, targets: list[Array], strands: str) -> Array:
    query = (counts / counts[0].sum()).T
    tomtom = require_memelite().tomtom
    p_values: Array = tomtom([query], targets, reverse_complement=strands == "both", n_jobs=1)[0, 0]
    return p_values
