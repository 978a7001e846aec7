"""Runs, plugins and devices as people read them."""
