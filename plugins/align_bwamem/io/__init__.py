"""Reads in and text out: FASTQ and FASTA parsing, simulated inputs, and the batch pipeline."""
