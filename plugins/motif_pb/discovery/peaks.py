"""Prepares peaks as people save them: trims them, and drops repeated ones."""

from dataclasses import replace

from hetbench import Array, InputError
from hetbench.sequences import reverse_complement
from motif_pb.fasta import Fasta
from motif_pb.problem import longest_run, warn


def check_centre(size: int | None, length: int) -> None:
    if size is not None and size < length:
        raise InputError(f"the centre must have at least l bases, which is {length}, not {size}")


def trim_to_centre(fasta: Fasta, size: int | None) -> Fasta:
    """The middle `size` bases of each record. An odd base out is dropped on the right."""
    if size is None:
        return fasta
    offsets = [max(len(sequence) - size, 0) // 2 for sequence in fasta.sequences]
    pairs = zip(fasta.sequences, offsets, strict=True)
    return replace(fasta, sequences=[bases[at : at + size] for bases, at in pairs], offsets=offsets)


def without_repeats(whole: Fasta, trimmed: Fasta, strands: str, length: int) -> Fasta:
    """`trimmed`, less each record that equals an earlier one, before or after the trimming.

    Copies of a sequence share all its windows, which would look like motifs. A record with no
    window of this length is left for the warning about such records.
    """
    seen: set[bytes] = set()
    sequences, repeats = list(trimmed.sequences), []
    for record, kept in enumerate(trimmed.sequences):
        forms = [kept] if whole is trimmed else [kept, whole.sequences[record]]
        keys = {_key(form, strands) for form in forms}
        if keys & seen and longest_run([kept]) >= length:
            sequences[record] = kept[:0]
            repeats.append(record)
        seen |= keys
    if repeats:
        noun, first = "sequence" if len(repeats) == 1 else "sequences", repeats[0]
        warn(
            f"{whole.path}: left out {len(repeats):,} repeated {noun}, so that each "
            f"counts once; the first is {whole.names[first]!r} (line {whole.lines[first]})"
        )
    return replace(trimmed, sequences=sequences, repeats=repeats)


def _key(bases: Array, strands: str) -> bytes:
    forward = bases.tobytes()
    return min(forward, reverse_complement(bases).tobytes()) if strands == "both" else forward
