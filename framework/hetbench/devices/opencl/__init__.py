"""OpenCL devices, and how to tell which physical device each one is."""
