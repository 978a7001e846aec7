"""The constants that `kernels/postprocess.h` shares with post-processing on the CPU."""

from align_bwamem.postprocess import cigar, dedup_patch, insert_size, mark_primary, mate_rescue

SAM_DEFINES = {
    "REDUNDANT_OVERLAP": f"{float(dedup_patch.REDUNDANT_OVERLAP)!r}f",
    "MAX_PATCH_SHIFT": dedup_patch.MAX_PATCH_SHIFT,
    "MIN_PATCH_SCORE_RATIO": dedup_patch.MIN_PATCH_SCORE_RATIO,
    "MAX_DISTANCE": insert_size.MAX_DISTANCE,
    "MAX_RIVAL_RATIO": insert_size.MAX_RIVAL_RATIO,
    "BYTE_SCORE_LIMIT": mate_rescue.BYTE_SCORE_LIMIT,
    "BYTE_MAXIMUM": mate_rescue.BYTE_MAXIMUM,
    "MAX_MAPQ": mark_primary.MAX_MAPQ,
    "MAX_ATTEMPTS": cigar.MAX_ATTEMPTS,
}
