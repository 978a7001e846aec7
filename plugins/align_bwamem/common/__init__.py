"""What the tuned variants and postprocess/ share. The reference has its own."""
