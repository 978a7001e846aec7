"""An asv plugin that names asv's machine after the host and its GPU, without prompting.

Under the host's name alone, a run on a second GPU would overwrite the first one's results. This
uses asv's internals, which is why asv is pinned.
"""

import functools
import os
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv import environment
from asv.console import log
from asv.machine import Machine, MachineCollection
from asv.util import UserError

from hetbench.devices.discovery import find_devices
from hetbench.devices.info import cpu_info
from hetbench.history.card import chosen_card
from hetbench.history.suite import PROCESSES_VARIABLE
from hetbench.support.errors import HetbenchError
from hetbench.support.git import try_git

# It exists only for Linux on x86-64. It stays in the matrix, since results are filed by that.
POCL_WHEEL = "pocl-binary-distribution"
UNCOMMITTED = (
    "There are uncommitted edits. asv measures commits without them or, in an existing "
    "environment, files them under a commit that lacks them. Commit first, or use "
    "`bench compare --against HEAD`."
)


def describe_machine(name: str | None) -> dict[str, str]:
    """asv's machine fields. A change in any starts a new series, so no version is among them."""
    try:
        gpu = chosen_card(find_devices(for_libraries=True))
    except HetbenchError as error:
        raise UserError(str(error)) from None
    words = [
        name or platform.node(),
        *([gpu.model, gpu.identity] if gpu and gpu.is_gpu else []),
    ]
    cpu = cpu_info()
    return {
        "machine": "-".join(re.sub(r"[^\w.-]+", "-", word) for word in words),
        "os": platform.system(),
        "arch": platform.machine(),
        "cpu": cpu.model,
        "num_cpu": str(cpu.compute_units),
        "gpu": gpu.model if gpu and gpu.is_gpu else "none",
    }


@functools.cache  # one command loads the machine several times
def _warn_of_misleading_runs() -> None:
    if os.environ.get(PROCESSES_VARIABLE) == "6":
        log.warning("With six processes, asv's test can never find a change. Use seven or more.")
    if try_git(Path.cwd(), "status", "--porcelain", "--untracked-files=no"):
        log.warning(UNCOMMITTED)


def setup() -> None:
    """asv calls this when it loads the plugin. `--machine` then replaces the host's name."""
    load = Machine.load

    def load_described(machine_name: str | None = None, **options: Any) -> Any:
        description = describe_machine(machine_name)
        _warn_of_misleading_runs()
        MachineCollection.save(description["machine"], description, _path=options.get("_path"))
        return load(machine_name=description["machine"], **options)

    Machine.load = load_described
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        _leave_out(POCL_WHEEL)


def _leave_out(package: str) -> None:
    """Drop a package from asv's matrix, whose own rules cannot name a processor."""
    iter_matrix = environment.iter_matrix

    def without_package(*arguments: Any, **options: Any) -> Iterator[dict[Any, Any]]:
        for settings in iter_matrix(*arguments, **options):
            yield {key: value for key, value in settings.items() if key != ("req", package)}

    environment.iter_matrix = without_package
