"""The commands' own logic: `compare`, `against` and `check` are clients of a session."""
