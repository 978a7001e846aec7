"""Kernel sources, the compilers that build them, and the signatures of their functions."""
