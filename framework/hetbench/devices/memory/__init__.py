"""Pooled memory, with its poison and its guard bands."""
