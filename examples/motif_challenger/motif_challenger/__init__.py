"""Variants for motif_pb, from outside it."""
