"""BWA-MEM, with the output of bwa 0.7.17 or 0.7.19, as a hetbench plugin.

    hooks.py         the plugin's entry point: its variants, and how answers are verified
    commands.py      `bench index`, `bench align` and `bench compile`
    bwa_link.py      the same as `bwa index` and `bwa mem`, and the choice of bwa's version
    workloads.py     the inputs of `bench compare`
    options.py       bwa mem's options for seeding, chaining and extension
    sam_settings.py  its options for the SAM output
    problem.py       a variant's input: an index, a batch of reads and the stage to stop after
    sam_problem.py   what that input has in addition for the last stage
    answer.py        a variant's output: SMEMs, chains, alignment regions or SAM, as flat arrays
    traits.py        what a variant declares for `bench align`, such as its last stage
    workers.py       the threads that share indexing and post-processing

A folder imports only from the folders below it:

    pipeline/        `bench align`'s start-up, its source of batches, their stream, and their sink
    reference/       the plain variant, against which all others are verified
    cpu/             the tuned CPU variant
    gpu/             the host code of the CUDA and OpenCL variants
    kernels/         their device code
    postprocess/     from alignment regions to SAM records, on the CPU
    common/          what those three share: faster tables from the index, a sort, and scoring
    io/              reads in, text out, samtools for BAM and CRAM, and simulated inputs
    index/           building and checking bwa's FM-index files

reference/, cpu/ and kernels/ each implement the same stages, in files of the same names: seeding,
chaining, chain_filter and extension, supported by fm_index, btree and smith_waterman.
reference/sam.py leads to the reference's own, plain version of postprocess/, and
kernels/postprocess.h to that of the device.

In the stages, "the text" is the genome followed by its reverse complement, and a "row" is an index
into the text's suffix array. An array named `bounds` has n + 1 offsets for n items: item i runs
from bounds[i] up to bounds[i + 1]. "SMEMs" are the matches of all three seeding rounds.
The stages, in order, define the other terms:

    seeding          SMEMs, each with its suffix array (SA) interval: the super-maximal exact
                     matches, shorter ones inside long SMEMs, and forward ones that are just rare
    chaining         a *seed* for each occurrence, and *chains* of nearby, colinear seeds
    chain_filter     the *kept chains*, by descending weight; for long reads, without poor seeds
    extension        *regions*: local alignments, by banded Smith-Waterman from seeds
    dedup_patch      *hits*: regions without duplicates, and with colinear neighbours merged
    insert_size      for pairs, each orientation's range of proper distances
    mate_rescue      more hits of an end, near its mate's best
    mark_primary     primary, supplementary and secondary hits, with their MAPQ
    pairing          the best two hits at a proper distance
    cigar            position, CIGAR and NM, by global alignment
    sam_records      the text, with MD, SA and XA
"""
