"""Feeds: each hands a problem to one kind of variant, and takes the variant's answer back."""
