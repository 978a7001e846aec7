"""From the results of a search to ranked motifs, their sites and their files."""
