"""Reads in and text out: FASTQ and FASTA parsing, batches, simulated inputs and text formats."""
