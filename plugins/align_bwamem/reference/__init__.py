"""The reference variant: plain, one read at a time, on bwa's own index layout.

It shares no algorithm code with the variants that are verified against it.
"""
