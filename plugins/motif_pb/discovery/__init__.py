"""Motif discovery: from the results of a search to ranked motifs, their sites and output files."""
