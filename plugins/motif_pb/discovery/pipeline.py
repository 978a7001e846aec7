"""The steps of `find_motifs`, from the sequences to the list of motifs.

1. `shared_stretches` masks what several sequences share. The search, the test and the refinement of
   matrices see only what is left. A motif's score and sites are of the whole input.
2. `candidates` searches at each length, ranks the results and climbs to local optima. `words` adds
   patterns from counts over the whole input.
3. `significance` tests these on all sequences, against all background replicates.
4. `selection` lists the best, refines its matrix and masks its sites. Steps 2 and 3 are repeated on
   what is left, and step 4 until the list is full. A motif's own matrix has no part in its test.

Patterns are scored on the chosen device, in integers, so every device gives the same list. The
backgrounds, the statistics and the sites are computed on the host.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hetbench import Array, Runner
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery import enrichment, ranking, sites, words
from motif_pb.discovery.candidates import MIN_REFINED, CandidateFinder
from motif_pb.discovery.dataset import Dataset
from motif_pb.discovery.findings import Findings, Motif
from motif_pb.discovery.gc_background import GenomePool
from motif_pb.discovery.inputs import Inputs
from motif_pb.discovery.progress import Progress
from motif_pb.discovery.selection import Listed, Selection
from motif_pb.discovery.sequence_sets import ScoringSet, SequenceSet
from motif_pb.discovery.settings import Background, Settings
from motif_pb.discovery.shared_stretches import without_shared_stretches
from motif_pb.discovery.significance import Candidate
from motif_pb.problem import no_window_error

MAX_CANDIDATES_BY_SCORE = 500  # with no background; they are tried in turn until the list is full


class Pipeline:
    """The state of one call of `find_motifs`."""

    def __init__(self, inputs: Inputs, settings: Settings, runner: Runner) -> None:
        fasta = self.fasta = inputs.fasta
        self.settings = settings
        self._all = SequenceSet.from_sequences(fasta.sequences, settings.lengths[0])
        # An input that is refused, or a record that is left out, at any length is also refused or
        # left out at the longest.
        longest = settings.lengths[-1]
        if not (records := self._all.with_windows(longest).records).size:
            raise no_window_error(longest, fasta.path)
        fasta.warn_about_input(records, settings.lengths, settings.strands)
        distinct, self._shared_stretches = self._all, 0
        if settings.background != Background.none:
            distinct, self._shared_stretches = without_shared_stretches(self._all, longest)
        whole = Dataset(distinct, fasta.path, None, settings.seed, runner.device)
        self._whole = self._with_background(whole, inputs)
        self._finder = CandidateFinder(self._whole, settings, runner)
        base_counts = np.bincount(np.concatenate(fasta.sequences), minlength=4)[:AMBIGUOUS]
        if settings.strands == "both":
            base_counts = base_counts + base_counts[::-1]
        self._base_counts = tuple(base_counts.tolist())
        self._selection = Selection(
            self._all, self._whole, settings, self._base_counts, bool(self._finder.sample)
        )

    def run(self, report: Callable[[float, float], None] | None) -> Findings:
        settings, progress = self.settings, Progress(report, len(self.settings.lengths))
        if settings.background == Background.none:
            self._list_by_score(progress)
        else:
            self._list_by_enrichment(progress)
        listed = sorted(self._selection.listed, key=lambda entry: -(entry.candidate.bits or 0))
        motifs = tuple(self._whole.device.map(self._to_motif, listed))
        progress.finish()
        return Findings(
            motifs=motifs,
            fasta=self.fasta.path,
            names=tuple(self.fasta.names),
            base_counts=self._base_counts,
            lengths=settings.lengths,
            strands=str(settings.strands),
            background="control" if settings.control else str(settings.background),
            control=settings.control,
            seed=settings.seed,
            sample=self._finder.sample,
            shared_stretches=self._shared_stretches,
            genome=settings.genome,
        )

    def _with_background(self, whole: Dataset, inputs: Inputs) -> Dataset:
        """The dataset with its control or its genome, which lose their shared stretches too."""
        longest = self.settings.lengths[-1]
        if inputs.control:
            others = SequenceSet.of_all(inputs.control.sequences)
            others, _ = without_shared_stretches(others, longest, len(self._all.text))
            return replace(whole, control=replace(inputs.control, sequences=others.split()))
        if inputs.genome:
            pool = GenomePool.draw(
                *inputs.genome, self._all, whole.replicate_count, longest, self.settings.seed
            )
            whole = replace(whole, genome=pool)
            pool.warn_if_unmatched(whole.sequences, whole.replicates(1)[0])
        return whole

    def _list_by_score(self, progress: Progress) -> None:
        """List the motifs of the one length by score alone, as in the paper."""
        (length,), strands = self.settings.lengths, self.settings.strands
        answer = self._finder.search(length, progress.of_search(0, 1))
        ranked = answer["patterns"][np.lexsort((answer["patterns"], answer["scores"]))]
        chosen = ranking.representatives(ranked, length, strands, MAX_CANDIDATES_BY_SCORE)
        if self._finder.sample:
            sequences = ScoringSet.combine(self._all, [], length)
            scorer = ranking.Scorer(self._whole.device, sequences, length, strands)

            def by_score(found: Array) -> Array:
                return found[np.lexsort((found, scorer.evaluate(found, enrichment.scores)))]

            found = by_score(np.fromiter(chosen, np.uint64))
            chosen = iter(
                by_score(np.union1d(found, ranking.hill_climb(found[:MIN_REFINED], scorer)))
            )
        self._selection.list_untested(Candidate(pattern, length) for pattern in chosen)

    def _list_by_enrichment(self, progress: Progress) -> None:
        """List the motifs of all lengths, tested against the background.

        Variations of a strong motif can crowd out all other candidates. So the search's results
        are ranked again when the first motif is masked, and whenever the candidates run out.
        """
        lengths, selection = self._finder.searched_lengths, self._selection
        for index, length in enumerate(lengths):
            self._finder.search(length, progress.of_search(index, len(lengths)))
        self._add_optima(progress)
        self._add_words()
        selection.tester.warn_if_underpowered()
        # How many motifs were masked when the results were last ranked, and the words last counted.
        masked_at_ranking = masked_at_counting = 0
        while not selection.is_full:
            masked = len(selection.masked)
            is_first_masking = masked > 0 and masked_at_ranking == 0
            best = None if is_first_masking else selection.best()
            can_skip_counting = best and best.stands_out and masked_at_counting > 0
            if not best and masked_at_ranking < masked:
                self._add_optima(progress)
                masked_at_ranking = masked
            elif masked_at_counting < masked and not can_skip_counting:
                self._add_words()
                masked_at_counting = masked
            elif best:
                selection.take(best)
                progress.on_batch()
            else:
                break

    def _add_optima(self, progress: Progress) -> None:
        selection = self._selection
        for length, found in self._finder.optima(selection.masked, progress.on_batch):
            selection.add_candidates(selection.tester.test(found, length))

    def _add_words(self) -> None:
        tester, lengths = self._selection.tester, self.settings.lengths
        if tester.dataset.has_windows(lengths[0]):
            sets = (tester.dataset.sequences, tester.dataset.replicates(lengths[0]))
            found = words.enriched_patterns(*sets, lengths, self.settings.strands)
            for length, patterns in found.items():
                self._selection.add_candidates(tester.test(patterns, length))

    def _to_motif(self, entry: Listed) -> Motif:
        candidate, consensus = entry.candidate, entry.candidate.consensus
        sequences = self._all.with_windows(candidate.length)
        closest = sites.closest_windows(consensus, self.settings.strands, sequences)
        return Motif(
            consensus=consensus,
            mutations=self.settings.mutations_at(candidate.length),
            score=-int(closest.scores.sum()),
            margin=candidate.margin,
            bits=candidate.bits,
            stands_out=candidate.stands_out,
            sites=sites.to_sites(closest, consensus, sequences, self.fasta),
            refined_sites=sites.to_sites(entry.sites, consensus, self._all, self.fasta),
            offsets=sites.offsets_from_centres(entry.sites, candidate.length, self._all),
        )
