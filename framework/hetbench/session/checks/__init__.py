"""The checks that the parent leads: other inputs, other sizes and the sanitizers."""
