"""The steps of `find_motifs`: search at each length, rank, and merge into one list of motifs.

docs/motif_ranking.md describes the method.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hetbench import Array, InputError, Problem, Runner
from hetbench.sequences import AMBIGUOUS
from motif_pb import patterns
from motif_pb.discovery import enrichment, ranking, similarity, sites
from motif_pb.discovery.control import control_replicates
from motif_pb.discovery.findings import Findings, Motif
from motif_pb.discovery.sequence_sets import ScoringSet, SequenceSet
from motif_pb.discovery.settings import Background, Settings
from motif_pb.discovery.shuffle import shuffled_replicates
from motif_pb.problem import Fasta, warn

Progress = Callable[[float, float], None]

REPLICATES = 64
# The background's size limits how small a p-value can be, so a small input gets more replicates.
MIN_BACKGROUND_SEQUENCES = 4096
MAX_BACKGROUND_BASES = 1 << 26  # a large input gets fewer, but always enough for screening
# More patterns are refined than motifs are asked for, because many converge on the same motif.
MIN_REFINED = 24
REFINED_PER_MOTIF = 3
MAX_CANDIDATES_BY_SCORE = 500  # with no background; they are tried in turn until the list is full
MAX_MASKING_ROUNDS = 2
SEARCH_TIME_FRACTION = 0.6  # roughly, of the time at one length; the rest is ranking


class Candidate(NamedTuple):
    """A pattern that may be listed as a motif. With no background, it has no margin or bits."""

    pattern: np.uint64
    length: int
    margin: float | None = None
    bits: float | None = None


class LengthProgress:
    """Reports the progress at one motif length as part of the progress over all lengths."""

    def __init__(self, progress: Progress | None, lengths_done: int, length_count: int) -> None:
        self._progress = progress
        self._lengths_done, self._length_count = lengths_done, length_count
        self._fraction = 0.0

    def on_search(self, done: float, total: float) -> None:
        self.report(SEARCH_TIME_FRACTION * done / total)

    def on_batch(self) -> None:
        # The number of scoring batches is unknown, so each counts as a tenth of what remains.
        self.report(self._fraction + (1 - self._fraction) / 10)

    def report(self, fraction: float) -> None:
        self._fraction = fraction
        if self._progress:
            self._progress(self._lengths_done + fraction, self._length_count)


class Pipeline:
    """The state of one call of `find_motifs`."""

    def __init__(
        self, fasta: Fasta, control: Fasta | None, settings: Settings, runner: Runner
    ) -> None:
        self.fasta, self.control, self.settings, self.runner = fasta, control, settings, runner
        self._foregrounds: dict[int, SequenceSet] = {}  # the input, by motif length
        self._motifs: dict[Candidate, Motif] = {}  # a cache, because finding sites is slow
        self._underpowered_lengths: list[int] = []  # at which no motif could be significant
        self._sequences_without_background = 0

    def run(self, progress: Progress | None) -> Findings:
        settings, candidates = self.settings, []
        has_background = settings.background != Background.none
        search = self._search_by_enrichment if has_background else self._search_by_score
        # The longest length goes first: an input that is refused, or a record that is left out, at
        # any length is also refused or left out at the longest.
        for index, length in enumerate(reversed(settings.lengths)):
            problem = self.fasta.to_problem(length, settings.mutations_at(length), settings.strands)
            if index == 0:
                self.fasta.warn_about_input(problem, settings.strands)
            self._foregrounds[length] = SequenceSet.from_sequences(self.fasta.sequences, length)
            length_progress = LengthProgress(progress, index, len(settings.lengths))
            candidates += search(problem, length_progress)
            length_progress.report(1)
        self._warn_if_underpowered()
        base_counts = np.bincount(np.concatenate(self.fasta.sequences), minlength=4)[:AMBIGUOUS]
        if settings.strands == "both":
            base_counts = base_counts + base_counts[::-1]
        return Findings(
            motifs=tuple(self._distinct_motifs(_best_first(candidates)).values()),
            fasta=self.fasta.path,
            names=tuple(self.fasta.names),
            base_counts=tuple(base_counts.tolist()),
            lengths=settings.lengths,
            strands=str(settings.strands),
            background="control" if self.control else str(settings.background),
            control=settings.control,
            seed=settings.seed,
        )

    def _search_by_score(self, problem: Problem, progress: LengthProgress) -> list[Candidate]:
        """The candidates at one length, ranked by score alone, as in the paper."""
        answer, length = self.runner.run(problem, progress.on_search), problem.params["l"]
        ranked = answer["patterns"][np.lexsort((answer["patterns"], answer["scores"]))]
        found = ranking.representatives(
            ranked, length, self.settings.strands, MAX_CANDIDATES_BY_SCORE
        )
        return list(self._distinct_motifs(Candidate(pattern, length) for pattern in found))

    def _search_by_enrichment(self, problem: Problem, progress: LengthProgress) -> list[Candidate]:
        """The candidates at one length, tested against the background.

        Variations of a strong motif can crowd out all other candidates. If too few motifs remain,
        the sites of the significant ones are masked, and the search's results are ranked again.
        """
        length, strands, top = problem.params["l"], self.settings.strands, self.settings.top
        foreground, count = self._foregrounds[length], max(MIN_REFINED, REFINED_PER_MOTIF * top)

        def scorer_for(sequences: SequenceSet) -> ranking.Scorer:
            scoring_set = self._add_background(sequences, length)
            device = self.runner.device
            return ranking.Scorer(device, scoring_set, length, strands, progress.on_batch)

        unmasked = scorer_for(foreground)
        results = self.runner.run(problem, progress.on_search)["patterns"].copy()
        found = ranking.enriched_patterns(results, unmasked, count)
        candidates = self._test_enrichment(found, unmasked)
        for _ in range(MAX_MASKING_ROUNDS):
            listed = self._distinct_motifs(_best_first(candidates))
            significant = {
                candidate: motif.consensus
                for candidate, motif in listed.items()
                if motif.stands_out
            }
            if len(listed) == top or not significant:
                break
            foreground = sites.mask_sites(list(significant.values()), strands, foreground)
            if not foreground.records.size:
                break
            found = ranking.enriched_patterns(results, scorer_for(foreground), count)
            # A variation of a significant motif, fitted to its unmasked sites, must not replace it.
            candidates += [
                candidate
                for candidate in self._test_enrichment(found, unmasked)
                if not self._is_similar(candidate, significant)
            ]
        return candidates

    def _add_background(self, foreground: SequenceSet, length: int) -> ScoringSet:
        seed = self.settings.seed
        count = max(REPLICATES, MIN_BACKGROUND_SEQUENCES // len(foreground.records))
        max_count = max(MAX_BACKGROUND_BASES // len(foreground.text), ranking.SCREENING_REPLICATES)
        count = min(count, max_count)
        if not self.control:
            replicates = shuffled_replicates(foreground, count, seed, self.runner.device)
            return ScoringSet.combine(foreground, replicates, length)
        replicates = control_replicates(foreground, count, seed, self.control.sequences, length)
        if replicates:
            return ScoringSet.combine(foreground, replicates, length)
        raise InputError(
            f"{self.control.path}: too small for a control; the whole file has fewer windows of "
            f"{length} bases than the shortest sequence of {self.fasta.path}"
        )

    def _test_enrichment(self, found: Array, scorer: ranking.Scorer) -> list[Candidate]:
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

    def _distinct_motifs(self, ranked: Iterable[Candidate]) -> dict[Candidate, Motif]:
        """The first `top` candidates that neither resemble nor share sites with an earlier one."""
        taken: dict[Candidate, Motif] = {}
        for candidate in ranked:
            if self._is_similar(candidate, taken):
                continue
            if candidate not in self._motifs:
                self._motifs[candidate] = self._to_motif(candidate)
            motif = self._motifs[candidate]
            if not any(sites.share_sites(earlier, motif) for earlier in taken.values()):
                taken[candidate] = motif
            if len(taken) == self.settings.top:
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

    def _to_motif(self, candidate: Candidate) -> Motif:
        pattern, length, margin, bits = candidate
        consensus, strands = patterns.decode(int(pattern), length), self.settings.strands
        best = sites.best_sites(consensus, strands, self._foregrounds[length], self.fasta.names)
        return Motif(
            consensus=consensus,
            mutations=self.settings.mutations_at(length),
            score=sum(site.distance for site in best),
            margin=margin,
            bits=bits,
            stands_out=None if bits is None else bits >= enrichment.SIGNIFICANT_BITS,
            sites=best,
        )


def _best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The candidates by falling bits, then margin. With no background, they keep their order."""
    return sorted(candidates, key=lambda entry: (-(entry.bits or 0), -(entry.margin or 0)))
