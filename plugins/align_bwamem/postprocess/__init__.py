"""From alignment regions to SAM. This runs on the CPU, whichever variant found the regions.

sam_writer.py takes each read through dedup_patch.py, mark_primary.py, cigar.py and sam_records.py.
"""
