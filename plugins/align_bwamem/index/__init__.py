"""bwa's index: its layout and files, and building, checking and finding it."""
