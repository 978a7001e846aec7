"""The engine, in the parent process: it turns a plugin's variants into rows.

A `Session` owns a pool of `workers`. It loads a workload as a `Task`, to which each case of the
`plan` is added as a `Candidate`. The `scheduler` gives the candidates' trials one process after
another until a stopping rule is met, and `rows` sums each trial up.
"""
