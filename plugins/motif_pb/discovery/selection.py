"""Builds the list of motifs, one at a time, so that no two rest on the same sites.

The best candidate is listed, and its matrix's sites are masked. The others then have to stand out
on what is left, and their matrices are refined there. So a form of a listed motif loses its
evidence, and no matrix can drift to a stronger motif's sites.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hetbench import Array
from motif_pb import patterns
from motif_pb.discovery import similarity, sites
from motif_pb.discovery.dataset import Dataset
from motif_pb.discovery.matrix import Matrix, near_consensus, refine
from motif_pb.discovery.scanning import Hits
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.discovery.settings import Settings
from motif_pb.discovery.significance import Candidate, Tester, best_first

MIN_OVERLAP = 1 / 3  # of a site's bases, for it to count as lying on another
# A form's sites are masked too, or its own forms would follow. Each costs a new background.
MAX_MASKED_FORMS = 8


class Listed(NamedTuple):
    """A listed motif. Its sites are positions in the text of all sequences."""

    candidate: Candidate
    sites: Hits


class Selection:
    """The list so far, and the candidates for the rest of it.

    `sequences` are all that were given. `dataset` has the same with shared stretches masked.
    """

    def __init__(
        self,
        sequences: SequenceSet,
        dataset: Dataset,
        settings: Settings,
        base_counts: Sequence[int],
        is_sampled: bool,
    ) -> None:
        self.listed: list[Listed] = []
        self.masked: list[Matrix] = []  # the listed motifs that stand out, and their forms
        self.tester = Tester(dataset, settings)  # of what those leave
        self._masked_counts: list[Array] = []
        self._settings, self._base_counts, self._is_sampled = settings, base_counts, is_sampled
        self._all = self._unclaimed = sequences
        self._candidates: list[Candidate] = []  # the best first
        self._outdated: set[Candidate] = set()  # tested before the last motif was masked
        self._refined: set[Candidate] = set()
        self._placements: dict[str, sites.Placement] = {}  # a cache

    @property
    def is_full(self) -> bool:
        return len(self.listed) == self._settings.top

    def add_candidates(self, candidates: Iterable[Candidate]) -> None:
        """Add candidates that the present `tester` has tested."""
        new = list(candidates)
        self._outdated.difference_update(new)
        self._candidates = best_first(dict.fromkeys([*self._candidates, *new]))

    def best(self) -> Candidate | None:
        """The best candidate as tested on what the listed motifs leave.

        Masking seldom raises a candidate's bits, so only those that come first are tested again.
        """
        while self._candidates:
            first = self._candidates[0]
            is_outdated = first in self._outdated
            # One that stands out although the listed motifs are masked is judged by its matrix.
            if (is_outdated or not first.stands_out) and self._resembles_listed(first):
                del self._candidates[0]
            elif is_outdated:
                self._test_again(first.length)
            elif self._is_sampled and first not in self._refined:
                refined = self.tester.refine(first)
                self._refined |= {first, refined}
                self.add_candidates([refined])
            else:
                return first
        return None

    def list_untested(self, ranked: Iterable[Candidate]) -> None:
        """Fill the list from candidates that are ranked with no background."""
        for candidate in ranked:
            if self.is_full:
                return
            if not self._resembles_listed(candidate):
                self.take(candidate)

    def take(self, candidate: Candidate) -> None:
        """List a candidate, unless its matrix shows it to be a form of a listed motif.

        One that fails the test has no good sites to refine from or to mask.
        """
        self._candidates = [other for other in self._candidates if other != candidate]
        if candidate.stands_out:
            candidate = self.tester.extend(candidate)
        consensus, length, strands = candidate.consensus, candidate.length, self._settings.strands
        dataset, mutations = self.tester.dataset, self._settings.mutations_at(length)
        usable = dataset.sequences.with_windows(length)
        matrix = near_consensus(consensus, mutations, strands, usable)
        if candidate.stands_out is False:
            weak = Listed(candidate, matrix.sites(self._unclaimed))
            if not any(self._mostly_overlap(weak, other) for other in self.listed):
                self.listed.append(weak)
            return
        replicates = dataset.replicates(length)
        matrix, hits = refine(matrix, consensus, usable, replicates, self._base_counts)
        counts = hits.counts(usable, length)
        if not self._is_form(matrix, counts):
            self.listed.append(Listed(candidate, self._with_shared_sites(matrix, hits, usable)))
        elif len(self.masked) >= len(self.listed) + MAX_MASKED_FORMS:
            return
        if candidate.stands_out and not self.is_full:
            self._mask(matrix, counts)

    def _mostly_overlap(self, first: Listed, second: Listed) -> bool:
        """Whether half of either motif's sites overlap a site of the other."""
        positions = (first.sites.positions, second.sites.positions)
        sequences, other_sequences = map(self._all.sequence_at, positions)
        _, in_first, in_second = np.intersect1d(sequences, other_sequences, return_indices=True)
        offsets = second.sites.positions[in_second] - first.sites.positions[in_first]
        overlaps = (-second.candidate.length < offsets) & (offsets < first.candidate.length)
        return bool(2 * overlaps.sum() >= min(map(len, positions)))

    def _mask(self, matrix: Matrix, counts: Array) -> None:
        self.masked.append(matrix)
        self._masked_counts.append(counts)
        self._unclaimed, dataset = matrix.mask(self._unclaimed), self.tester.dataset
        dataset = dataset.with_sequences(
            matrix.mask(dataset.sequences), dataset.max_background_bases
        )
        self.tester = Tester(dataset, self._settings)
        self._outdated, self._refined = set(self._candidates), set()

    def _is_form(self, matrix: Matrix, counts: Array) -> bool:
        """Whether a matrix is like a masked one, or has most of its sites on the masked sites."""
        if not self.masked:
            return False
        earlier, strands = self._masked_counts, matrix.strands
        if any(similarity.are_similar_matrices(counts, other, strands) for other in earlier):
            return True
        windows = matrix.sites(self._all).positions[:, None] + np.arange(len(matrix.weights))
        is_claimed = self._unclaimed.text[windows] != self._all.text[windows]
        is_on_site = is_claimed.mean(axis=1) >= MIN_OVERLAP
        return bool(2 * is_on_site.sum() > len(is_on_site))

    def _with_shared_sites(self, matrix: Matrix, hits: Hits, usable: SequenceSet) -> Hits:
        """The sites that a matrix was refined from, and its sites in the shared stretches."""
        positions = usable.positions_in(self._all, hits.positions)
        others = matrix.sites(self._unclaimed)
        windows = others.positions[:, None] + np.arange(len(matrix.weights))
        is_shared = self.tester.dataset.sequences.text[windows] != self._all.text[windows]
        others = others.select(is_shared.any(axis=1))
        refined = hits._replace(positions=positions)
        both = Hits(*map(np.concatenate, zip(others, refined, strict=True)))
        _, first_of_each = np.unique(self._all.sequence_at(both.positions), return_index=True)
        return both.select(first_of_each)

    def _test_again(self, length: int) -> None:
        outdated = [
            candidate
            for candidate in self._candidates
            if candidate.length == length and candidate in self._outdated
        ]
        self._candidates = [other for other in self._candidates if other not in outdated]
        found = np.array(
            [candidate.pattern for candidate in outdated if not self._is_similar(candidate)]
        )
        self.add_candidates(self.tester.test(np.unique(found), length))

    def _resembles_listed(self, candidate: Candidate) -> bool:
        """Whether the candidate is similar to a listed motif, or has its closest windows there."""
        mutations = self._settings.mutations_at(candidate.length)
        return self._is_similar(candidate) or any(
            sites.share_sites(self._placement(other), self._placement(candidate), mutations)
            for other in self._taken()
        )

    def _is_similar(self, candidate: Candidate) -> bool:
        length, strands = candidate.length, self._settings.strands
        (orientations,) = patterns.orientations(np.array([candidate.pattern]), length, strands)
        return not all(
            similarity.dissimilar(orientations, length, np.array([other.pattern]), other.length)[0]
            for other in self._taken()
        )

    def _taken(self) -> Iterator[Candidate]:
        return (entry.candidate for entry in self.listed)

    def _placement(self, candidate: Candidate) -> sites.Placement:
        if (consensus := candidate.consensus) not in self._placements:
            self._placements[consensus] = sites.place(consensus, self._settings.strands, self._all)
        return self._placements[consensus]
