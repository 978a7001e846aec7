"""What a plugin declares and exchanges with hetbench, and how hetbench finds and loads it."""
