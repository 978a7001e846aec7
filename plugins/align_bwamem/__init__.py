"""BWA-MEM seeding and chaining, identical to bwa 0.7.17, as a hetbench plugin."""
