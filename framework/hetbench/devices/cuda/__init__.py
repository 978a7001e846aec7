"""NVIDIA GPUs: through PyCUDA, through the bare driver, and under CUPTI."""
