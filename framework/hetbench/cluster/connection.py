"""Connects to a Dask scheduler. Dask is optional, so it is imported only when this is called."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from hetbench.plugin.sources import Source
from hetbench.support.errors import InputError
from hetbench.support.scratch import scratch_folder

if TYPE_CHECKING:
    from distributed import Client

    from hetbench.cluster.hosts import Hosts

Cluster: TypeAlias = "str | Path | Client"

LOCAL = "local"
CONNECT_SECONDS = 5


@contextlib.contextmanager
def open_hosts(
    cluster: Cluster,
    sources: Sequence[Source],
    backends: Sequence[str],
    threads: int | None = None,
    report: Callable[[str], None] = lambda _: None,
) -> Iterator["Hosts"]:
    """The cluster's usable workers, once those that are present have listed their devices."""
    with connect(cluster) as client:
        from hetbench.cluster.hosts import Hosts

        with contextlib.closing(Hosts(client, sources, backends, threads)) as hosts:
            hosts.wait_for_workers(report)
            yield hosts


@contextlib.contextmanager
def connect(cluster: Cluster) -> Iterator["Client"]:
    """A client for an address, a scheduler file or `local`. A given `Client` is left open."""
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
        address = stack.enter_context(_local_cluster()) if cluster == LOCAL else _address(cluster)
        try:
            _check_reachable(address)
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
    """Close the client silently: if it is trying to reconnect, Dask logs a traceback."""
    logger = logging.getLogger("distributed.client")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        client.close()
    finally:
        logger.disabled = was_disabled


def _check_reachable(address: str) -> None:
    """Try the address first, since a `Client` waits for ever on a port that stays silent."""
    import asyncio  # at the top, it would slow the start of every process by a sixth

    from distributed import Security, comm

    async def open_and_close() -> None:
        arguments = Security().get_connection_args("client")
        async with asyncio.timeout(CONNECT_SECONDS + 1):  # Dask's own timeout names the cause
            await (await comm.connect(address, timeout=CONNECT_SECONDS, **arguments)).close()

    with ThreadPoolExecutor(1) as thread:  # the caller's thread may already run an event loop
        thread.submit(asyncio.run, open_and_close()).result()


def _address(cluster: str | Path) -> str:
    """The scheduler's address. Dask would wait for ever on a missing or truncated file."""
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
def _local_cluster() -> Iterator[str]:
    """A scheduler and a worker inside this process. They open no port, which any user could use."""
    import distributed

    def without_http(node: Any) -> Any:
        """Dask serves HTTP even with no dashboard."""

        def start_http_server(self: Any, *_: object, **__: object) -> None:
            self.http_application = RoutingApplication([])

        return type(node.__name__, (node,), {"start_http_server": start_http_server})

    from distributed.http.routing import RoutingApplication

    common = {"protocol": "inproc://", "security": distributed.Security(require_encryption=False)}
    with scratch_folder() as folder:
        scheduler = {"cls": without_http(distributed.Scheduler), "options": {**common}}
        options = {**common, "nthreads": 1, "memory_limit": 0, "local_directory": str(folder)}
        worker = {"cls": without_http(distributed.Worker), "options": options}
        with distributed.SpecCluster({0: worker}, scheduler, silence_logs=logging.ERROR) as local:
            yield local.scheduler_address
