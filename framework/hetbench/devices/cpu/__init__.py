"""The CPU's cores and memory, and C code for it. The `cpu` device itself is `base.Device`."""
