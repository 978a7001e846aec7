"""The code that runs in the measured process: the gate, the clock and the sampling loop."""
