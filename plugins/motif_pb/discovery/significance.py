"""Tests patterns against the background on all sequences, which makes them candidates."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.sequences import AMBIGUOUS, encode
from motif_pb import patterns
from motif_pb.discovery import enrichment, ranking, sites
from motif_pb.discovery.dataset import Dataset
from motif_pb.discovery.settings import Settings, default_mutations
from motif_pb.problem import warn

# A pattern is extended by a base that this share of its sites have, if they are this many.
MIN_CONSERVATION = 0.8
MIN_SITES_TO_EXTEND = 20


class Candidate(NamedTuple):
    """A pattern that may be listed as a motif. With no background, it has no margin or bits."""

    pattern: np.uint64
    length: int
    margin: float | None = None
    bits: float | None = None

    @property
    def consensus(self) -> str:
        return patterns.decode(int(self.pattern), self.length)

    @property
    def stands_out(self) -> bool | None:
        return None if self.bits is None else self.bits >= enrichment.SIGNIFICANT_BITS


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The candidates by falling bits, then margin. With no background, they keep their order."""
    return sorted(candidates, key=lambda entry: (-(entry.bits or 0), -(entry.margin or 0)))


class Tester:
    """Tests patterns on one dataset, and notes where that is too small for the test."""

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self._settings = dataset, settings
        self._underpowered_lengths: list[int] = []  # at which no motif could be significant
        self._sequences_without_background = 0

    def test(self, found: Array, length: int) -> list[Candidate]:
        """The patterns as candidates, or none if no sequence has a window of this length."""
        return self._test(found, self._scorer(length)) if self.dataset.has_windows(length) else []

    def refine(self, candidate: Candidate) -> Candidate:
        """Climb to a local optimum. Then add or drop bases while that gains."""
        scorer = self._scorer(candidate.length)
        optimum = ranking.hill_climb(np.array([candidate.pattern]), scorer.for_refinement())
        best = best_first([candidate, *self._test(optimum, scorer)])[0]
        while best.stands_out:
            tried = [best]
            for length in (best.length - 1, best.length + 1):
                if length in self._settings.lengths:
                    resized = patterns.resized(np.array([best.pattern]), best.length, length)
                    tried += self.test(resized, length)
            if (leader := best_first(tried)[0]) == best:
                break
            best = leader
        return best

    def extend(self, candidate: Candidate) -> Candidate:
        """Add the bases beside the pattern that nearly all its sites have, if it still stands out.

        Once a pattern separates its sites from the background, a further base gains it no bits.
        """
        sequences, settings = self.dataset.sequences, self._settings
        consensus = candidate.consensus
        hits = sites.closest_windows(consensus, settings.strands, sequences)
        hits = hits.select(-hits.scores <= default_mutations(candidate.length))
        room = settings.lengths[-1] - candidate.length
        if len(hits.positions) < MIN_SITES_TO_EXTEND or not room:
            return candidate
        padded = sequences._replace(text=np.pad(sequences.text, room, constant_values=AMBIGUOUS))
        counts = hits.counts(padded, candidate.length + 2 * room)
        is_conserved = counts.max(axis=1) >= MIN_CONSERVATION * len(hits.positions)
        left = int(is_conserved[:room][::-1].cumprod().sum())
        right = min(int(is_conserved[-room:].cumprod().sum()), room - left)
        if not left + right:
            return candidate
        bases = counts.argmax(axis=1)
        bases[room:-room] = encode(consensus.encode())
        bases = bases[room - left : room + candidate.length + right]
        longer = self.test(patterns.pack(bases[None]), len(bases))
        return longer[0] if longer and longer[0].stands_out else candidate

    def warn_if_underpowered(self) -> None:
        path, control = self.dataset.path, self.dataset.control
        if self._underpowered_lengths:
            files = f"{path} and {control.path}" if control else path
            warn(
                f"{files}: too few sequences for any motif of {min(self._underpowered_lengths)} "
                "bases or more to stand out from chance"
            )
        if control and (left_out := self._sequences_without_background):
            warn(
                f"{control.path}: too small to match input sequences of every length; the "
                f"ranking leaves out {left_out:,} of the input's sequences"
            )

    def _scorer(self, length: int) -> ranking.Scorer:
        sequences = self.dataset.scoring_set(length)
        return ranking.Scorer(self.dataset.device, sequences, length, self._settings.strands)

    def _test(self, found: Array, scorer: ranking.Scorer) -> list[Candidate]:
        """The patterns as candidates, with their margins and their corrected significance."""
        found, length = scorer.canonical(found), scorer.length
        counts = scorer.counts(found)
        correction = enrichment.bonferroni_bits(length, len(self._settings.lengths), scorer.strands)
        sizes = counts[0].sum(axis=2)
        if enrichment.max_bits(sizes) - correction < enrichment.SIGNIFICANT_BITS:
            self._underpowered_lengths.append(length)
        self._sequences_without_background = max(
            self._sequences_without_background, int(sizes[sizes[:, 1] == 0, 0].sum())
        )
        bits = enrichment.combined_bits(counts, default_mutations(length) + 1) - correction
        rounded = np.round([enrichment.margins(counts), bits], 2) + 0.0  # turns -0.0 into 0.0
        return [
            Candidate(pattern, length, margin, bits)
            for pattern, margin, bits in zip(found, *rounded.tolist(), strict=True)
        ]
