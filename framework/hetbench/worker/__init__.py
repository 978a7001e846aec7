"""The code that runs in the measured process.

`main` sets up one variant and runs it in the loop of `sampling`. `clock` times each run, and `gate`
checks each answer. The parent's side of this process is `measure/process.py`.
"""
