"""The code that runs in the measured process.

`main` receives each `job`. `measuring` sets its variant up and runs it in the loop of `sampling`.
`clock` times each run, and `gate` checks each answer. The parent's side is `measure/process.py`.
"""
