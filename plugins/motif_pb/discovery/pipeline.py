"""The steps of `find_motifs`: test the candidates on all sequences, and merge them into one list.

docs/motif_ranking.md describes the method.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hetbench import Array, Runner
from hetbench.sequences import AMBIGUOUS
from motif_pb import patterns
from motif_pb.discovery import enrichment, matrix, ranking, similarity, sites
from motif_pb.discovery.candidates import MIN_REFINED, CandidateFinder
from motif_pb.discovery.dataset import Dataset
from motif_pb.discovery.findings import Findings, Motif
from motif_pb.discovery.progress import Progress
from motif_pb.discovery.sequence_sets import ScoringSet, SequenceSet
from motif_pb.discovery.settings import Background, Settings
from motif_pb.problem import Fasta, no_window_error, warn

MAX_CANDIDATES_BY_SCORE = 500  # with no background; they are tried in turn until the list is full
MAX_MASKING_ROUNDS = 2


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


class Pipeline:
    """The state of one call of `find_motifs`."""

    def __init__(
        self, fasta: Fasta, control: Fasta | None, settings: Settings, runner: Runner
    ) -> None:
        self.fasta, self.control, self.settings, self.runner = fasta, control, settings, runner
        sequences = SequenceSet.from_sequences(fasta.sequences, settings.lengths[0])
        # An input that is refused, or a record that is left out, at any length is also refused or
        # left out at the longest.
        longest = settings.lengths[-1]
        if not (records := sequences.with_windows(longest).records).size:
            raise no_window_error(longest, fasta.path)
        fasta.warn_about_input(records, settings.lengths, settings.strands)
        self._whole = Dataset(sequences, fasta.path, control, settings.seed, runner.device)
        self._finder = CandidateFinder(self._whole, settings, runner)
        base_counts = np.bincount(np.concatenate(fasta.sequences), minlength=4)[:AMBIGUOUS]
        if settings.strands == "both":
            base_counts = base_counts + base_counts[::-1]
        self._base_counts = tuple(base_counts.tolist())
        self._placements: dict[Candidate, sites.Placement] = {}  # a cache
        self._underpowered_lengths: list[int] = []  # at which no motif could be significant
        self._sequences_without_background = 0

    def run(self, report: Callable[[float, float], None] | None) -> Findings:
        settings, progress = self.settings, Progress(report, len(self.settings.lengths))
        has_background = settings.background != Background.none
        listed = (self._list_by_enrichment if has_background else self._list_by_score)(progress)
        self._warn_if_underpowered()
        motifs = self._to_motifs(listed)
        progress.finish()
        return Findings(
            motifs=motifs,
            fasta=self.fasta.path,
            names=tuple(self.fasta.names),
            base_counts=self._base_counts,
            lengths=settings.lengths,
            strands=str(settings.strands),
            background="control" if self.control else str(settings.background),
            control=settings.control,
            seed=settings.seed,
            sample=self._finder.sample,
        )

    def _list_by_score(self, progress: Progress) -> list[Candidate]:
        """The motifs of the one length, ranked by score alone, as in the paper."""
        (length,), strands = self.settings.lengths, self.settings.strands
        answer = self._finder.search(length, progress.of_search(0, 1))
        ranked = answer["patterns"][np.lexsort((answer["patterns"], answer["scores"]))]
        chosen = ranking.representatives(ranked, length, strands, MAX_CANDIDATES_BY_SCORE)
        if self._finder.sample:
            scorer = self._scorer(ScoringSet.combine(self._whole.sequences, [], length), length)

            def by_score(found: Array) -> Array:
                return found[np.lexsort((found, scorer.evaluate(found, enrichment.scores)))]

            found = by_score(np.fromiter(chosen, np.uint64))
            chosen = iter(
                by_score(np.union1d(found, ranking.hill_climb(found[:MIN_REFINED], scorer)))
            )
        return self._distinct(Candidate(pattern, length) for pattern in chosen)

    def _list_by_enrichment(self, progress: Progress) -> list[Candidate]:
        """The motifs of all lengths, tested against the background.

        Variations of a strong motif can crowd out all other candidates. So the sites of the
        significant motifs are masked, and the search's results are ranked again.
        """
        lengths, top = self._finder.searched_lengths, self.settings.top
        for index, length in enumerate(lengths):
            self._finder.search(length, progress.of_search(index, len(lengths)))
        candidates: list[Candidate] = []
        masked: list[Candidate] = []
        for masking_round in range(MAX_MASKING_ROUNDS + 1):
            optima = self._finder.optima([one.consensus for one in masked], progress.on_batch)
            # A variation of a significant motif, fitted to its unmasked sites, must not replace it.
            candidates += [
                candidate
                for length, found in optima
                for candidate in self._test(found, self._whole_scorer(length))
                if not self._is_similar(candidate, masked)
            ]
            listed = self._distinct(_best_first(candidates))
            new = [one for one in listed if one.stands_out and one not in masked]
            if not new or (len(listed) == top and (masking_round or top == 1)):
                break
            masked += new
        if not self._finder.sample:
            return listed
        for candidate in listed:
            candidates += self._refine_on_all(candidate)
            progress.on_batch()
        return self._distinct(_best_first(candidates))

    def _refine_on_all(self, candidate: Candidate) -> list[Candidate]:
        """Climb to a local optimum on all sequences. Then add or drop bases while that gains."""
        scorer = self._whole_scorer(candidate.length)
        optimum = ranking.hill_climb(np.array([candidate.pattern]), scorer.for_refinement())
        tried, best = _best_first([candidate, *self._test(optimum, scorer)]), None
        while tried[0] != best and tried[0].stands_out:
            pattern, length, *_ = best = tried[0]
            for other in (one for one in (length - 1, length + 1) if one in self.settings.lengths):
                scorer = self._whole_scorer(other)
                resized = patterns.resized(np.array([pattern]), length, other)
                tried = _best_first([*tried, *self._test(scorer.canonical(resized), scorer)])
        return tried[:1]

    def _whole_scorer(self, length: int) -> ranking.Scorer:
        return self._scorer(self._whole.scoring_set(length), length)

    def _scorer(self, sequences: ScoringSet, length: int) -> ranking.Scorer:
        return ranking.Scorer(self.runner.device, sequences, length, self.settings.strands)

    def _test(self, found: Array, scorer: ranking.Scorer) -> list[Candidate]:
        """The patterns as candidates, with their margins and their corrected significance."""
        counts, length = scorer.counts(found), scorer.length
        correction = enrichment.bonferroni_bits(length, len(self.settings.lengths), scorer.strands)
        sizes = counts[0].sum(axis=2)
        if enrichment.max_bits(sizes) - correction < enrichment.SIGNIFICANT_BITS:
            self._underpowered_lengths.append(length)
        self._sequences_without_background = max(
            self._sequences_without_background, int(sizes[sizes[:, 1] == 0, 0].sum())
        )
        statistics = [enrichment.margins(counts), enrichment.significance_bits(counts) - correction]
        rounded = np.round(statistics, 2) + 0.0  # adding zero turns -0.0 into 0.0
        return [
            Candidate(pattern, length, margin, bits)
            for pattern, margin, bits in zip(found, *rounded.tolist(), strict=True)
        ]

    def _warn_if_underpowered(self) -> None:
        if self._underpowered_lengths:
            files = f"{self.fasta.path}" + (f" and {self.control.path}" if self.control else "")
            warn(
                f"{files}: too few sequences for any motif of {min(self._underpowered_lengths)} "
                "bases or more to stand out from chance"
            )
        if self.control and (left_out := self._sequences_without_background):
            warn(
                f"{self.control.path}: too small to match input sequences of every length; the "
                f"ranking leaves out {left_out:,} of the input's sequences"
            )

    def _distinct(self, ranked: Iterable[Candidate]) -> list[Candidate]:
        """The first `top` candidates that neither resemble nor share sites with an earlier one."""
        taken: list[Candidate] = []
        placements, settings = self._placements, self.settings
        for candidate in ranked:
            if self._is_similar(candidate, taken):
                continue
            if candidate not in placements:
                sequences = self._whole.sequences
                placements[candidate] = sites.place(
                    candidate.consensus, settings.strands, sequences
                )
            own, mutations = placements[candidate], settings.mutations_at(candidate.length)
            if not any(sites.share_sites(placements[other], own, mutations) for other in taken):
                taken.append(candidate)
            if len(taken) == settings.top:
                break
        return taken

    def _is_similar(self, candidate: Candidate, others: Iterable[Candidate]) -> bool:
        """Whether the candidate is similar to any of the others."""
        length, strands = candidate.length, self.settings.strands
        (orientations,) = patterns.orientations(np.array([candidate.pattern]), length, strands)
        return not all(
            similarity.dissimilar(orientations, length, np.array([other.pattern]), other.length)[0]
            for other in others
        )

    def _to_motifs(self, listed: list[Candidate]) -> tuple[Motif, ...]:
        """The motifs with their sites. One that fails the test has no good sites to refine from."""
        lengths = {one.length for one in listed if one.stands_out is not False}
        backgrounds = {length: self._whole.replicates(length) for length in lengths}

        def to_motif(candidate: Candidate) -> Motif:
            consensus, length, strands = (
                candidate.consensus,
                candidate.length,
                self.settings.strands,
            )
            sequences = self._whole.sequences.with_windows(length)
            mutations, good = self.settings.mutations_at(length), None
            if candidate.stands_out is not False:
                sets = (sequences, backgrounds[length])
                good = matrix.good_sites(consensus, mutations, strands, *sets, self._base_counts)
            closest = sites.closest_windows(consensus, strands, sequences)
            return Motif(
                consensus=consensus,
                mutations=mutations,
                score=-int(closest.scores.sum()),
                margin=candidate.margin,
                bits=candidate.bits,
                stands_out=candidate.stands_out,
                sites=sites.to_sites(closest, consensus, sequences, self.fasta),
                refined_sites=good and sites.to_sites(good, consensus, sequences, self.fasta),
            )

        return tuple(self.runner.device.map(to_motif, listed))


def _best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The candidates by falling bits, then margin. With no background, they keep their order."""
    return sorted(candidates, key=lambda entry: (-(entry.bits or 0), -(entry.margin or 0)))
