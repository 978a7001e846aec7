"""Measuring: worker processes, the correctness gate, sampling and statistics."""
