"""History across commits and GPUs, with asv."""
