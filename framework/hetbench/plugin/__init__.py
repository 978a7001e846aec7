"""What a plugin declares and exchanges with the host, and how the host finds and loads it."""
