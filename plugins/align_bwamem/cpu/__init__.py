"""The tuned CPU variant. Its algorithms are those of the headers of the same names in kernels/."""
