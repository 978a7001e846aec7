"""From alignment regions to SAM, for all the tuned variants. Start reading at sam_stage.py.

It runs on the CPU's threads, except that an accelerator takes the searches of mate rescue.
"""
