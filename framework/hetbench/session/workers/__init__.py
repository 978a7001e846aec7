"""The parent's side of the workers: their `pool`, each `process`, and the fork `server`."""
