"""What `calibration` reads from its probes: the scales, and the formulas that need more room."""
