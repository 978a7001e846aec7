"""Measuring on the workers of a Dask cluster.

On the client, `fleet` knows the workers, `board` deals out the cases, `dispatch` runs a thread for
each host, `visit` is that host's site for one workload, `shipment` has a workload's files, and
`link` calls a worker. `tasks` and `store` run on the workers. This module connects, and imports
Dask only then.
"""

import asyncio
import contextlib
import json
import logging
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from hetbench.support.errors import InputError

if TYPE_CHECKING:
    from distributed import Client, Scheduler, Worker

Cluster: TypeAlias = "str | Path | Client"

LOCAL = "local"
CONNECT_SECONDS = 5


@contextlib.contextmanager
def connect(cluster: Cluster) -> Iterator["Client"]:
    """A client for an address, a scheduler file or `local`. One that is given stays open."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            f'--cluster needs Dask ({error}); run `pip install "dask[distributed]"`, or install '
            'hetbench with its extra: `pip install ".[cluster]"`'
        ) from None
    if isinstance(cluster, distributed.Client):
        if cluster.asynchronous or cluster.status != "running":
            raise InputError("cluster: the Client must be connected, and not asynchronous")
        yield cluster
        return
    if not isinstance(cluster, str | Path):
        raise InputError(f"cluster takes an address, a file or a Client, not {cluster!r:.60}")
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(_on_loopback()) if cluster == LOCAL else _address(cluster)
        try:
            with ThreadPoolExecutor(1) as apart:  # this thread may have an event loop of its own
                apart.submit(asyncio.run, _knock(address)).result()
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            cause = error.__cause__ or error
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {str(cause) or 'no answer'}; check "
                "that `dask scheduler` runs there, and the TLS settings if it has any"
            ) from None
        stack.callback(_close, client)
        yield client


def _close(client: "Client") -> None:
    """One that is trying to reach a lost scheduler would log a traceback of being stopped."""
    logger = logging.getLogger("distributed.client")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        client.close()
    finally:
        logger.disabled = was_disabled


async def _knock(address: str) -> None:
    """A `Client` waits for ever on a port that accepts it and then says nothing."""
    from distributed import Security, comm

    arguments = Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS + 1):  # after Dask's own, which gives the cause
        await (await comm.connect(address, timeout=CONNECT_SECONDS, **arguments)).close()


def _address(cluster: str | Path) -> str:
    """Dask itself would wait for ever on a scheduler file that is absent or cut short."""
    if isinstance(cluster, str) and ":" in cluster and not Path(cluster).exists():
        return cluster
    try:
        address = json.loads(Path(cluster).read_bytes())["address"]
    except OSError as error:
        raise InputError(
            f"{cluster}: {error.strerror}; --cluster takes HOST:PORT, a scheduler file or {LOCAL}"
        ) from None
    except (ValueError, KeyError, TypeError):
        address = None
    if not isinstance(address, str) or not address:
        raise InputError(f"{cluster}: is not a file of `dask scheduler --scheduler-file`")
    return address


@contextlib.contextmanager
def _on_loopback() -> Iterator[str]:
    """A scheduler and a worker inside this process, so that they cannot outlive it."""
    import distributed

    with (
        tempfile.TemporaryDirectory(prefix="hetbench-") as folder,
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tls://" if distributed.Security().require_encryption else "tcp://",
            dashboard_address=None,
            memory_limit=0,
            local_directory=folder,
            silence_logs=logging.ERROR,
        ) as local,
    ):
        for node in (local.scheduler, *local.workers.values()):  # Dask serves HTTP regardless
            local.sync(_stop_http, node)
        yield local.scheduler_address


async def _stop_http(node: "Scheduler | Worker") -> None:
    node.http_server.stop()
