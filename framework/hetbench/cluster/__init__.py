"""An executor that measures on the workers of a Dask cluster.

Dask does the transport and TLS, scatters each call's data to its worker, restricts the call to that
worker, and cancels it if the worker is lost. The rest is ours because Dask's own features do not
fit a measurement:

- Placement (`pool`, `work_queue`). Dask's resources belong to one worker and are declared when it
  starts. We find the devices afterwards, and need one process at a time on a whole host.
- Retries (`dispatch`). Dask would repeat one task. All of a row's samples must be of one device,
  so after a loss the whole row starts again on another.
- Files (`staging`). Scattered data stays in a worker's memory, which a genome's index can exceed
  and the measured process needs. So files are scattered in pieces, and written to disk.
- The host lock (`measure.locks`). Dask's lock is a lease that outlasts a killed client by 30 s,
  and it does not cover a second cluster on the same host.

`remote` calls the functions in `tasks`, which run on the workers. Only `connection` can be imported
without Dask.
"""
