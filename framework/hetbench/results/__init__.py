"""A run's rows, as objects, files and tables."""
