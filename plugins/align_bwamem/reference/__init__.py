"""The reference: each stage as its definition reads, one read at a time, on bwa's own layout."""
