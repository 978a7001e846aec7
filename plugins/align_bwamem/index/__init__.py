"""bwa's index: its layout and files, building and finding it, and tables derived from it."""
