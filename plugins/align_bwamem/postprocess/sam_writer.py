"""Takes a batch's regions through joining, marking, placing and writing, a slice a thread."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from align_bwamem import options
from align_bwamem.cpu.introsort import STACK_DEPTH
from align_bwamem.index import genome as genomes
from align_bwamem.io.text import contigs_of, name_range
from align_bwamem.options import Options
from align_bwamem.postprocess import sam_records
from align_bwamem.postprocess.cigar import operations_room, place_hit
from align_bwamem.postprocess.dedup_patch import join_regions
from align_bwamem.postprocess.hits import HIT, Genome, Sorting, Strands
from align_bwamem.postprocess.mark_primary import choose_hits, mark_hits, rank_hits
from align_bwamem.postprocess.sam_records import Read, Style
from align_bwamem.postprocess.sam_settings import SamSettings, read_group_id
from align_bwamem.problem import Reads, slices
from hetbench import Answer, Array, Device
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS

SLICES_A_THREAD = 4  # as repeats make some slices slow


class _Regions(NamedTuple):
    bounds: Array  # of each read's
    repeat_bases: Array
    begin: Array
    end: Array
    text_begin: Array
    text_end: Array
    score: Array
    path_score: Array
    band: Array


class _Job(NamedTuple):
    options: Options
    least_score: int
    prints_secondaries: bool
    style: Style
    reads: Reads
    regions: _Regions
    reads_before: int  # in the whole input


class _Slice(NamedTuple):
    first: int  # read
    hit_bounds: Array
    hits: Array
    mirrored: Array  # each read's reverse complement


class SamWriter:
    """It must be given the batches in order, as a tie between hits goes by a read's ordinal."""

    def __init__(
        self, genome: genomes.Genome, params: Mapping[str, Any], settings: SamSettings
    ) -> None:
        packed = np.asarray(genome.packed).view()
        packed.flags.writeable = False  # one type for numba, wherever it came from
        contigs, group = contigs_of(genome), read_group_id(settings.read_group)
        tag = f"\tRG:Z:{group}".encode(errors="surrogateescape") if group else b""
        style = Style(
            Genome(packed, contigs.bounds),
            contigs,
            np.frombuffer(tag, np.uint8),
            sam_records.SECONDARY if settings.marks_splits_secondary else sam_records.SUPPLEMENTARY,
            settings.clips_softly,
        )
        choice = (settings.least_score, settings.prints_secondaries)
        self._fixed = (options.from_params(params), *choice, style)
        self._reads_before = 0

    def records(self, reads: Reads, answer: Answer, device: Device) -> list[Array]:
        """The text, in pieces."""
        bounds = np.append(0, answer["region_count"].cumsum(dtype=np.int64))
        arrays = (np.ascontiguousarray(answer[name]) for name in _Regions._fields[1:])
        job = _Job(*self._fixed, reads, _Regions(bounds, *arrays), self._reads_before)
        self._reads_before += reads.size
        size = len(reads.bases) // (SLICES_A_THREAD * device.threads) + 1000
        cuts = np.cumsum([0, *(len(part) - 1 for part in slices(reads.bounds, size))])
        return list(device.map(lambda n: _write(job, cuts[n], cuts[n + 1]), range(len(cuts) - 1)))


def _write(job: _Job, first: int, last: int) -> Array:
    bounds = job.regions.bounds
    most = np.diff(bounds[first : last + 1]).max()
    part = _Slice(
        first,
        np.empty(last - first + 1, np.int64),
        np.empty(bounds[last] - bounds[first], HIT),
        np.empty(job.reads.bounds[last] - job.reads.bounds[first], np.uint8),
    )
    stack = np.empty((STACK_DEPTH, 3), np.int64)
    sorting = Sorting(np.empty(most, np.int64), np.empty((most, 2), np.int64), stack)
    room = _settle(job, part, np.empty(most, HIT), sorting, np.empty(0, np.int32))
    operations = np.empty(room, np.int32)
    text = np.empty(_place(job, part, operations), np.uint8)
    return text[: _put(job, part, operations, text)]


@bare
def _settle(job: _Job, part: _Slice, joined: Array, sorting: Sorting, no_path: Array) -> int:
    """Fill in the slice, and return the room that its operations may need."""
    regions, room = job.regions, 0
    part.hit_bounds[0] = 0
    for number in range(len(part.hit_bounds) - 1):
        read, strands = part.first + number, _strands(job, part, number)
        for offset in range(len(strands.given)):
            base = strands.given[np.uint64(len(strands.given) - 1 - offset)]
            strands.mirrored[offset] = base if base == AMBIGUOUS else 3 - base
        own = joined[: regions.bounds[read + 1] - regions.bounds[read]]
        for place in range(len(own)):
            _copy_region(regions, regions.bounds[read] + place, own[place])
        count = join_regions(job.style.genome, job.options, strands, own, sorting, no_path)
        part.hit_bounds[number + 1] = part.hit_bounds[number] + count
        hits = part.hits[part.hit_bounds[number] : part.hit_bounds[number + 1]]
        rank_hits(job.reads_before + read, own, sorting, hits)
        repeat_share = np.float32(regions.repeat_bases[read]) / np.float32(len(strands.given))
        mark_hits(job.options, repeat_share, hits, sorting.order)
        choose_hits(job.options, job.least_score, job.prints_secondaries, hits)
        for hit in hits:
            room += operations_room(hit) * (hit["is_printed"] or hit["is_alternative"])
    return room


@bare
def _place(job: _Job, part: _Slice, operations: Array) -> int:
    """Return the room that the text may need."""
    used = room = part.hit_bounds[0]  # a plain 0 would have the callees compiled for it too
    for number in range(len(part.hit_bounds) - 1):
        read = _read(job, part, number, operations)
        for hit in read.hits:
            if hit["is_printed"] or hit["is_alternative"]:
                used = place_hit(job.style.genome, job.options, read.strands, hit, operations, used)
        room += sam_records.room_for(job.style, read)
    return int(room)


@bare
def _put(job: _Job, part: _Slice, operations: Array, text: Array) -> int:
    at = part.hit_bounds[0]
    for number in range(len(part.hit_bounds) - 1):
        at = sam_records.put_records(text, at, job.style, _read(job, part, number, operations))
    return int(at)


@inline
def _copy_region(regions: _Regions, number: int, hit: Any) -> None:
    hit["begin"], hit["end"] = regions.begin[number], regions.end[number]
    hit["text_begin"], hit["text_end"] = regions.text_begin[number], regions.text_end[number]
    hit["score"], hit["path_score"] = regions.score[number], regions.path_score[number]
    hit["band"] = regions.band[number]


@inline
def _strands(job: _Job, part: _Slice, number: int) -> Strands:
    bounds = job.reads.bounds[part.first :]
    begin, end = bounds[number], bounds[number + 1]
    return Strands(job.reads.bases[begin:end], part.mirrored[begin - bounds[0] : end - bounds[0]])


@inline
def _read(job: _Job, part: _Slice, number: int, operations: Array) -> Read:
    reads, read = job.reads, part.first + number
    qualities = reads.qualities[reads.bounds[read] : reads.bounds[read + 1]]
    hits = part.hits[part.hit_bounds[number] : part.hit_bounds[number + 1]]
    strands = _strands(job, part, number)
    name_begin, name_end = name_range(reads, read)
    return Read(reads.names[name_begin:name_end], strands, qualities, hits, operations)
