"""The algorithms that both cpu/ and postprocess/ use. The reference has its own."""
