"""What `compare` and `tune` share: the machines of a run, its result file, and its early end."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hetbench.cluster.connection import Cluster, open_hosts
from hetbench.plugin.sources import KERNEL_SUFFIXES, code_below, versions_of
from hetbench.report.run import Run
from hetbench.results.environment import describe_environment
from hetbench.session.plan import Case, Request, plan_cases
from hetbench.session.session import Session
from hetbench.support.errors import HetbenchError, InputError
from hetbench.support.files import is_stream
from hetbench.tools import outputs
from hetbench.tools.resume import ResumedRun

if TYPE_CHECKING:
    from hetbench.cluster.hosts import Hosts

Progress = Callable[[float, float, str], None]  # takes the steps done, those planned, and a text
_Run = TypeVar("_Run", bound=Run)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a comparison. `run` holds the rows so far."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


class Machines(NamedTuple):
    cases: list[Case]  # each variant on each of its devices
    environment: dict[str, Any]  # for the result file
    hosts: "Hosts | None"  # of a cluster


def open_machines(
    stack: contextlib.ExitStack,
    session: Session,
    request: Request,
    cluster: "Cluster | None",
    resumed: ResumedRun | None,
) -> Machines:
    """Find the devices of this machine, or of a cluster that stays open as long as `stack`."""
    hosts = None
    if cluster is None:
        has_libraries = any(variant.arrays for variant in request.variants)
        found = session.find_devices(request.backends, for_libraries=has_libraries)
        cases = plan_cases(request.variants, found, request.devices, named=request.named)
        machines = {"devices": list(map(dataclasses.asdict, found.devices))}
    else:
        sources = request.plugin.sources(request.variants)
        hosts = stack.enter_context(
            open_hosts(cluster, sources, request.backends, request.threads, session.pool.report)
        )
        hosts.former = resumed.environment.get("hosts", []) if resumed else []
        cases, machines = hosts.plan_cases(request), hosts.describe()
    plugin_file = request.plugin.requested.file
    environment = describe_environment(plugin_file) | machines
    # A library, or the plugin itself, may read a kernel's file and compile its text.
    environment["files"] = versions_of(code_below(plugin_file, KERNEL_SUFFIXES))
    environment["plugin_folder"] = str(plugin_file.parent)
    return Machines(cases, environment, hosts)


class ResultFile:
    """The file `json`, or else `resume`, reserved as long as `stack`. There may be neither."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        request: Request,
        json: str | Path | None,
        resume: str | Path | None,
    ) -> None:
        self.path = Path(name) if (name := json or resume) else None
        self.resumed: ResumedRun | None = None
        self._draft: Path | None = None  # holds the run until it is finished
        if not self.path:
            return
        stack.enter_context(outputs.reserving(self.path))
        if resume:
            self.resumed = ResumedRun(outputs.latest_rows_for(Path(resume)), request)
        if self.resumed and resume and self.path == Path(resume):
            self._draft = self.resumed.path
        else:
            self._draft = stack.enter_context(outputs.place_for_unfinished(self.path))

    @property
    def checkpoint(self) -> Path | None:
        """Where the run is saved as it goes. A stream is written only once, at the end."""
        return self._draft if self._draft and not is_stream(self._draft) else None

    def save(self, run: Run) -> None:
        """Save a finished run in its place, and any other in the draft."""
        if not (self.path and self._draft):
            return
        try:
            run.save_json(self.path if run.is_finished else self._draft)
        except (OSError, InputError) as error:
            cause = f"{self.path}: {error.strerror}" if isinstance(error, OSError) else error
            failure = InputError(cause)
            failure.run = run
            raise failure from None
        if not run.is_finished:
            outputs.tell_where(self.path, self._draft)
        elif self._draft != self.path:
            self._draft.unlink(missing_ok=True)


def run_to_end(
    measure: Callable[[], None], to_run: Callable[..., _Run], on_end: Callable[[_Run], None]
) -> _Run:
    """Call `measure`. However it ends, `on_end` gets the run so far, and so does its exception."""
    is_complete = False
    try:
        measure()
        is_complete = True
    except KeyboardInterrupt:
        raise Interrupted(to_run(interrupted=True)) from None
    except HetbenchError as error:
        error.run = to_run(interrupted=True)
        raise
    finally:
        run = to_run(interrupted=not is_complete)
        on_end(run)
    return run
