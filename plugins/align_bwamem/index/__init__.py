"""bwa's index: building it, its five files, and finding the one for a reference."""
