"""The code that runs in the measured process.

`fork_server` starts the process, and `main` receives the `commands`. `measuring` sets a variant up
and samples it, with single calls through `caller`. `observers` time each call, and `checks` judge
each answer. The parent's side is `session/workers`.
"""
