"""Errors, files, locks, progress and subprocesses, which every other folder may import."""
