"""The `tally` workload, which verifies and times the distance histograms that rank motifs."""
