"""The tuned CPU variant. It uses the methods that the headers in `kernels/` describe."""
