"""The Python entry points that run a plugin: `compare` and `Runner`."""
