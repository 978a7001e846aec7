"""Searches at each length, and merges what it finds into one list of distinct motifs."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hetbench import Array, InputError, Problem, Runner
from hetbench.sequences import AMBIGUOUS
from motif_pb import patterns
from motif_pb.discovery import evidence, likeness, ranking, sites
from motif_pb.discovery.control import control_copies
from motif_pb.discovery.findings import Findings, Motif
from motif_pb.discovery.panel import Copy, Panel
from motif_pb.discovery.settings import Background, Settings
from motif_pb.discovery.shuffle import shuffled_copies
from motif_pb.problem import Fasta, warn

Progress = Callable[[float, float], None]

# The test can tell no more than the background's size allows, so few sequences get more copies.
COPIES = 64
BACKGROUND_SEQUENCES = 4096  # at least
BACKGROUND_BASES = 1 << 26  # at most, but for the copies that screening takes
# Many leaders turn out to be forms of one motif.
LEADERS = 24  # at least
LEADERS_A_MOTIF = 3
UNTESTED_LEADERS = 500  # at most; they are drawn one by one until the list is full
ERASURES = 2
SEARCH_SHARE = 0.6  # of the time at one length, roughly


class Candidate(NamedTuple):
    pattern: np.uint64
    length: int
    margin: float | None = None
    bits: float | None = None


class Stage:
    """One length's part in the progress of the whole."""

    def __init__(self, progress: Progress | None, step: int, steps: int) -> None:
        self._progress, self._step, self._steps = progress, step, steps
        self._done = 0.0

    def searching(self, done: float, total: float) -> None:
        self.advance(SEARCH_SHARE * done / total)

    def scoring(self) -> None:
        self.advance(self._done + (1 - self._done) / 10)  # the batches to come are not known

    def advance(self, done: float) -> None:
        self._done = done
        if self._progress:
            self._progress(self._step + done, self._steps)


class Discovery:
    """One call of `find_motifs`."""

    def __init__(
        self, fasta: Fasta, control: Fasta | None, settings: Settings, runner: Runner
    ) -> None:
        self.fasta, self.control, self.settings, self.runner = fasta, control, settings, runner
        self._inputs: dict[int, Copy] = {}
        self._motifs: dict[Candidate, Motif] = {}
        self._beyond_reach: list[int] = []
        self._uncompared = 0

    def run(self, progress: Progress | None) -> Findings:
        settings, candidates = self.settings, []
        search = self._by_score if settings.background == Background.none else self._by_evidence
        # The longest goes first, since whatever is refused or left out at any length is so there.
        for step, length in enumerate(reversed(settings.lengths)):
            problem = self.fasta.problem(length, settings.mutations_at(length), settings.strands)
            if step == 0:
                self.fasta.warn_of(problem, settings.strands)
            self._inputs[length] = Copy.of_input(self.fasta.sequences, length)
            stage = Stage(progress, step, len(settings.lengths))
            candidates += search(problem, stage)
            stage.advance(1)
        self._warn_of_weak_test()
        base_counts = np.bincount(np.concatenate(self.fasta.sequences), minlength=4)[:AMBIGUOUS]
        if settings.strands == "both":
            base_counts = base_counts + base_counts[::-1]
        return Findings(
            motifs=tuple(self._distinct(_best_first(candidates)).values()),
            fasta=self.fasta.path,
            names=tuple(self.fasta.names),
            base_counts=tuple(base_counts.tolist()),
            lengths=settings.lengths,
            strands=str(settings.strands),
            background="control" if self.control else str(settings.background),
            control=settings.control,
            seed=settings.seed,
        )

    def _by_score(self, problem: Problem, stage: Stage) -> list[Candidate]:
        """The paper's ranking."""
        answer, length = self.runner.run(problem, stage.searching), problem.params["l"]
        ranked = answer["patterns"][np.lexsort((answer["patterns"], answer["scores"]))]
        found = ranking.leaders(ranked, length, self.settings.strands, UNTESTED_LEADERS)
        return list(self._distinct(Candidate(pattern, length) for pattern in found))

    def _by_evidence(self, problem: Problem, stage: Stage) -> list[Candidate]:
        """Where forms of a strong motif crowd all else out, erase its sites and screen again."""
        length, strands, top = problem.params["l"], self.settings.strands, self.settings.top
        real, count = self._inputs[length], max(LEADERS, LEADERS_A_MOTIF * top)

        def scorer_of(sequences: Copy) -> ranking.Scorer:
            panel = self._panel(sequences, length)
            return ranking.Scorer(self.runner.device, panel, length, strands, stage.scoring)

        whole = scorer_of(real)
        results = self.runner.run(problem, stage.searching)["patterns"].copy()
        candidates = self._weigh(ranking.best_patterns(results, whole, count), whole)
        for _ in range(ERASURES):
            listed = self._distinct(_best_first(candidates))
            strong = {one: motif.consensus for one, motif in listed.items() if motif.stands_out}
            if len(listed) == top or not strong:
                break
            real = sites.erased(list(strong.values()), strands, real)
            if not real.records.size:
                break
            # A form of a strong motif that fits only its leftover sites must not take its place.
            more = self._weigh(ranking.best_patterns(results, scorer_of(real), count), whole)
            candidates += [one for one in more if not self._is_like(one, strong)]
        return candidates

    def _panel(self, real: Copy, length: int) -> Panel:
        seed = self.settings.seed
        count = max(COPIES, BACKGROUND_SEQUENCES // len(real.records))
        count = min(count, max(BACKGROUND_BASES // len(real.text), ranking.SCREENING_COPIES))
        if not self.control:
            return Panel.of(real, shuffled_copies(real, count, seed, self.runner.device), length)
        if copies := control_copies(real, count, seed, self.control.sequences, length):
            return Panel.of(real, copies, length)
        raise InputError(
            f"{self.control.path}: too small for a control, with fewer windows of {length} bases "
            f"in all than any one sequence of {self.fasta.path}"
        )

    def _weigh(self, found: Array, scorer: ranking.Scorer) -> list[Candidate]:
        counts, length = scorer.counts(found), scorer.length
        cost = evidence.bits_of_choice(length, len(self.settings.lengths), scorer.strands)
        sizes = counts[0].sum(axis=2)
        if evidence.most_bits(sizes) - cost < evidence.STANDS_OUT:
            self._beyond_reach.append(length)
        self._uncompared = max(self._uncompared, int(sizes[sizes[:, 1] == 0, 0].sum()))
        # Adding zero turns -0.0 into 0.0.
        measures = np.round([evidence.margins(counts), evidence.bits(counts) - cost], 2) + 0.0
        return [
            Candidate(pattern, length, margin, bits)
            for pattern, margin, bits in zip(found, *measures.tolist(), strict=True)
        ]

    def _warn_of_weak_test(self) -> None:
        if self._beyond_reach:
            files = f"{self.fasta.path}" + (f" and {self.control.path}" if self.control else "")
            warn(
                f"{files}: too few sequences for any motif of {min(self._beyond_reach)} bases "
                "or more to stand out from chance"
            )
        if self.control and self._uncompared:
            warn(
                f"{self.control.path}: too small to stand in for sequences of every length; "
                f"the ranking leaves out {self._uncompared:,} of the input's"
            )

    def _distinct(self, ranked: Iterable[Candidate]) -> dict[Candidate, Motif]:
        """The first `top` that are not forms of an earlier one."""
        taken: dict[Candidate, Motif] = {}
        for candidate in ranked:
            if self._is_like(candidate, taken):
                continue
            if candidate not in self._motifs:
                self._motifs[candidate] = self._motif(candidate)
            motif = self._motifs[candidate]
            if not any(sites.share_sites(earlier, motif) for earlier in taken.values()):
                taken[candidate] = motif
            if len(taken) == self.settings.top:
                break
        return taken

    def _is_like(self, one: Candidate, others: Iterable[Candidate]) -> bool:
        (forms,) = patterns.on_strands(np.array([one.pattern]), one.length, self.settings.strands)
        return not all(
            likeness.unlike(forms, one.length, np.array([other.pattern]), other.length)[0]
            for other in others
        )

    def _motif(self, candidate: Candidate) -> Motif:
        pattern, length, margin, bits = candidate
        consensus, strands = patterns.spell(int(pattern), length), self.settings.strands
        best = sites.best_sites(consensus, strands, self._inputs[length], self.fasta.names)
        return Motif(
            consensus=consensus,
            mutations=self.settings.mutations_at(length),
            score=sum(site.distance for site in best),
            margin=margin,
            bits=bits,
            stands_out=None if bits is None else bits >= evidence.STANDS_OUT,
            sites=best,
        )


def _best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Untested candidates keep their order."""
    return sorted(candidates, key=lambda one: (-(one.bits or 0), -(one.margin or 0)))
