"""The text of SAM records, with the CIGAR of each hit."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from align_bwamem.options import BwaOptions
from align_bwamem.reference.global_alignment import Text, align_globally
from align_bwamem.reference.hits import Hit, mapping_quality
from align_bwamem.sam_settings import SamSettings, read_group_id
from hetbench import Array
from hetbench.sequences import decode, reverse_complement


class Read(NamedTuple):
    """Text is Latin-1 here, so that each byte is one character."""

    name: str
    comment: str
    bases: Array
    qualities: str
    end: int  # as in `Layout.ends`


class Record(NamedTuple):
    """A hit that is printed."""

    hit: Hit
    flag: int
    mapq: int


class Placement(NamedTuple):
    contig: int
    position: int  # from 1
    is_reverse: bool
    cigar: str = "*"  # with soft clips
    edit_distance: int = 0
    md: str = ""
    five_prime: int = 0  # the position of the read's first aligned base

    @property
    def strand(self) -> str:
        return "-" if self.is_reverse else "+"


def best_path(text: Text, options: BwaOptions, read: Array, hit: Hit) -> tuple[Array, Array, str]:
    """The hit's bases of the read and of the genome, on the forward strand, and their alignment."""
    scoring, (length, text_length) = options.scoring, hit.lengths
    loss, band = scoring.match * min(hit.lengths) - hit.path_score, 0
    for opening, extending in (
        (scoring.deletion_open, scoring.deletion_extend),
        (scoring.insertion_open, scoring.insertion_extend),
    ):
        if length != text_length or loss >= 2 * (opening + extending - scoring.match):
            band = max(band, abs(length - text_length), int((loss - opening) / extending + 2))
    band = min(band, hit.band) if band > options.band else band
    query, genome = text.forward_pieces(read[hit.begin : hit.end], hit.text_begin, hit.text_end)
    previous = None
    for _ in range(3):
        band = min(band, 4 * options.band)
        score, path = align_globally(scoring, query, genome, band)
        if score >= hit.path_score - scoring.match or score == previous or band == 4 * options.band:
            break
        band, previous = 2 * band, score
    return query, genome, path


def place(text: Text, options: BwaOptions, read: Array, hit: Hit) -> Placement:
    query, genome, path = best_path(text, options, read, hit)
    leading, is_reverse = len(path) - len(path.lstrip("D")), text.is_reverse(hit.text_begin)
    position = min(text.forward(hit.text_begin), text.forward(hit.text_end - 1)) + leading
    position += 1 - int(text.contig_bounds[hit.contig])
    read_bases, genome_bases = iter(decode(query)), iter(decode(genome[leading:]))
    md, matched, edits = "", 0, 0
    for kind, run in itertools.groupby(path.strip("D")):
        for number, _ in enumerate(run):
            base = next(genome_bases) if kind != "I" else ""
            read_base = next(read_bases) if kind != "D" else ""
            edits += base != read_base
            if base == read_base:
                matched += 1
            elif kind == "M" or (kind == "D" and not number):
                md, matched = f"{md}{matched}{'^' * (kind == 'D')}{base}", 0
            else:
                md += base
    path = path[leading:] if leading else path.rstrip("D")
    clips = [hit.begin, len(read) - hit.end][:: -1 if is_reverse else 1]
    steps = "S" * clips[0] + path + "S" * clips[1]
    cigar = "".join(f"{len(list(run))}{kind}" for kind, run in itertools.groupby(steps))
    last_position = position + len(path) - path.count("I") - 1
    five_prime = last_position if is_reverse else position
    return Placement(hit.contig, position, is_reverse, cigar, edits, f"{md}{matched}", five_prime)


class Printer(NamedTuple):
    text: Text
    options: BwaOptions
    settings: SamSettings
    names: Sequence[str]  # of the contigs
    comments: Sequence[str]

    def lines(
        self,
        read: Read,
        hits: list[Hit],
        records: list[Record],
        mate: tuple[Read, list[Record]] | None,
    ) -> str:
        """The read's records, or its unmapped record if there are none."""
        printed: Sequence[Record | None] = records
        fields = (self._columns(read, hits, records, record, mate) for record in printed or [None])
        return "".join("\t".join(map(str, line)) + "\n" for line in fields)

    def _place(self, read: Read, hit: Hit) -> Placement:
        return place(self.text, self.options, read.bases, hit)

    def _columns(
        self,
        read: Read,
        hits: list[Hit],
        records: list[Record],
        record: Record | None,
        mate: tuple[Read, list[Record]] | None,
    ) -> Iterator[object]:
        placed = self._place(read, record.hit) if record else None
        mapped_mate = self._place(mate[0], mate[1][0].hit) if mate and mate[1] else None
        here = placed or (mapped_mate and Placement(*mapped_mate[:3]))
        there = (mapped_mate or placed) if mate else None
        flag = record.flag if record else 0x4
        if here and here.is_reverse:
            flag |= 0x10
        if mate:
            flag |= 0x1 | 0x40 * read.end
            if not mapped_mate:
                flag |= 0x8
            if there and there.is_reverse:
                flag |= 0x20
        may_clip = (
            bool(record and record is not records[0]) and not self.settings.soft_clip_supplementary
        )
        is_clipped = may_clip and bool(record and not record.hit.is_alt)
        yield from (read.name or "*", flag)
        yield from (self.names[here.contig], here.position) if here else ("*", 0)
        yield record.mapq if record else 0
        yield placed.cigar.replace("S", "H" if is_clipped else "S") if placed else "*"
        if here and there:
            yield from (
                "=" if there.contig == here.contig else self.names[there.contig],
                there.position,
            )
        else:
            yield from ("*", 0)
        offset = 0
        if placed and mapped_mate and placed.contig == mapped_mate.contig:
            offset = mapped_mate.five_prime - placed.five_prime
        yield offset + (offset > 0) - (offset < 0)
        part = slice(record.hit.begin, record.hit.end) if record and is_clipped else slice(None)
        part = slice(0) if record and record.hit.parent else part
        bases, qualities = read.bases[part], read.qualities[part].strip("\0")
        if here and here.is_reverse:
            bases, qualities = reverse_complement(bases), qualities[::-1]
        yield from (decode(bases) or "*", qualities or "*")
        if placed:
            yield from (f"NM:i:{placed.edit_distance}", f"MD:Z:{placed.md}")
        if mate and mapped_mate:
            is_hard = may_clip and not mate[1][0].hit.is_alt
            yield f"MC:Z:{mapped_mate.cigar.replace('S', 'H' if is_hard else 'S')}"
        if mate and self.settings.is_modern:
            yield f"MQ:i:{mate[1][0].mapq if mapped_mate else 0}"
        yield from self._tags(read, hits, records, record)
        if read.comment:
            yield read.comment
        if here and self.comments[here.contig]:
            yield f"XR:Z:{self.comments[here.contig]}"

    def _tags(
        self, read: Read, hits: list[Hit], records: list[Record], record: Record | None
    ) -> Iterator[str]:
        hit = record.hit if record else None
        yield f"AS:i:{hit.score if hit else 0}"
        if not (hit and hit.parent):
            yield f"XS:i:{max(hit.suboptimal_score, hit.tandem_score) if hit else 0}"
        if group := read_group_id(self.settings.read_group):
            yield f"RG:Z:{group.encode(errors='surrogateescape').decode('latin-1')}"
        if not hit or hit.parent:
            return
        others = [
            (self._place(read, other.hit), other.mapq)
            for other in records
            if other is not record and not other.hit.parent
        ]
        if others:
            yield "SA:Z:" + "".join(
                f"{self.names[at.contig]},{at.position},{at.strand},{at.cigar},{mapq},{at.edit_distance};"
                for at, mapq in others
            )
        if hit.alt_score:
            yield f"pa:f:{hit.score / hit.alt_score:.3f}"
        least = float(np.float32(self.settings.alternative_share)) * hit.score
        listed = [other for other in hits if other.head is hit and other.score >= least]
        limit, alt_limit = self.settings.max_alternatives
        is_few = len(listed) <= limit or any(other.is_alt for other in listed)
        if listed and is_few and len(listed) <= alt_limit and not self.settings.print_secondaries:
            tag = "XB:Z:" if self.settings.lists_scores else "XA:Z:"
            yield tag + "".join(self._alternative(read, other) for other in listed)

    def _alternative(self, read: Read, hit: Hit) -> str:
        at = self._place(read, hit)
        entry = f"{self.names[at.contig]},{at.strand}{at.position},{at.cigar},{at.edit_distance}"
        if self.settings.lists_scores:
            entry += f",{hit.score},{mapping_quality(self.options, self.settings, hit)}"
        return f"{entry};"
