"""An asv plugin that names asv's machine after the host and its GPU, without prompting.

Under the host's name alone, a run on a second GPU would overwrite the first one's results. This
uses asv's internals, which is why asv is pinned.
"""

import platform
import re
from typing import Any

from asv.machine import Machine, MachineCollection
from asv.util import UserError

from hetbench.devices.discovery import find_devices
from hetbench.devices.info import cpu_info
from hetbench.history.card import chosen_card
from hetbench.support.errors import HetbenchError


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


def setup() -> None:
    """asv calls this when it loads the plugin. `--machine` then replaces the host's name."""
    load = Machine.load

    def load_described(machine_name: str | None = None, **options: Any) -> Any:
        description = describe_machine(machine_name)
        MachineCollection.save(description["machine"], description, _path=options.get("_path"))
        return load(machine_name=description["machine"], **options)

    Machine.load = load_described
