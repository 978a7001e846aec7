"""The code that runs in the parent process, and turns a request into rows.

`plan` expands the request into workloads and cases. An executor, `local` or the cluster's, prepares
each workload and hands its cases to `rounds`. That starts one worker after another through
`process`, has `rows` summarize their samples, and records each row in the `checkpoint`.
"""
