"""A set of input sequences together with its background, at whichever motif length is asked for."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hetbench import Device, InputError
from motif_pb.discovery.control import control_replicates
from motif_pb.discovery.gc_background import GenomePool
from motif_pb.discovery.sequence_sets import ScoringSet, SequenceSet
from motif_pb.discovery.shuffle import shuffled_replicates
from motif_pb.fasta import Fasta

REPLICATES = 64
# The background's size limits how small a p-value can be, so a small input gets more replicates.
MIN_BACKGROUND_SEQUENCES = 4096
MAX_BACKGROUND_BASES = 1 << 23  # a large input gets fewer
MIN_REPLICATES = 2


@dataclass(frozen=True)
class Dataset:
    """The input, or a sample of it. With no control, one background serves every length."""

    sequences: SequenceSet
    path: Path
    control: Fasta | None
    seed: int
    device: Device
    max_background_bases: int = MAX_BACKGROUND_BASES
    genome: GenomePool | None = None  # gives the background, in place of shuffles

    def with_sequences(self, sequences: SequenceSet, max_background_bases: int) -> Self:
        if sequences is self.sequences:
            return self
        return replace(self, sequences=sequences, max_background_bases=max_background_bases)

    def has_windows(self, length: int) -> bool:
        return bool(self.sequences.window_counts(length).any())

    def replicates(self, length: int) -> Sequence[SequenceSet]:
        """The background of the sequences that have a window of this length."""
        has_window = self.sequences.window_counts(length) > 0
        if not self.control:
            return [replicate.select(has_window) for replicate in self._lookalikes]
        foreground, control = self.sequences.select(has_window), self.control.sequences
        if found := control_replicates(
            foreground, self.replicate_count, self.seed, control, length
        ):
            return found
        raise InputError(
            f"{self.control.path}: too small for a control; the whole file has fewer windows of "
            f"{length} bases than the shortest sequence of {self.path}"
        )

    def scoring_set(self, length: int) -> ScoringSet:
        foreground = self.sequences.with_windows(length)
        return ScoringSet.combine(foreground, self.replicates(length), length)

    @property
    def replicate_count(self) -> int:
        wanted = max(REPLICATES, MIN_BACKGROUND_SEQUENCES // len(self.sequences.records))
        affordable = self.max_background_bases // len(self.sequences.text)
        return max(min(wanted, affordable), MIN_REPLICATES)

    @functools.cached_property
    def _lookalikes(self) -> list[SequenceSet]:
        if self.genome:
            return self.genome.replicates(self.sequences, self.replicate_count)
        return shuffled_replicates(self.sequences, self.replicate_count, self.seed, self.device)
