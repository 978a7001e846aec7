"""Measures on the workers of a Dask cluster.

Each batch of cases is one Dask task, which Dask places, queues and, if its worker dies, starts
again. The task runs the session's own scheduler there. `hosts` admits the workers, `batches` serves
the tasks from the client, and `tasks` is all that runs on a worker. Only `connection` can be
imported without Dask.
"""
