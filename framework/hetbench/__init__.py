"""hetbench proves a GPU kernel right and says how much faster it really is.

This module, `hetbench.jit`, `hetbench.lanes`, `hetbench.sequences` and `hetbench.history` are the
public API.
"""

from hetbench.api.compare import Interrupted, compare
from hetbench.api.runner import Runner
from hetbench.conformance import check
from hetbench.conformance.findings import Conformance, Finding
from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Buffer, Shared
from hetbench.devices.base import Array, Device
from hetbench.devices.cores import available_memory, usable_cores, usable_threads
from hetbench.devices.discovery import find_devices
from hetbench.devices.info import DeviceInfo, Inventory
from hetbench.devices.program import Program
from hetbench.hookspecs import hookimpl
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import (
    Extension,
    Option,
    Parameter,
    Plugin,
    Variant,
    Work,
    Workload,
)
from hetbench.plugin.problem import Answer, Problem
from hetbench.plugin.registry import installed_plugins
from hetbench.plugin.unordered import verify_unordered
from hetbench.plugin.variant_modules import hooks_for_modules
from hetbench.plugin.verifiers import verify_close, verify_exact
from hetbench.report import save_report
from hetbench.results.diff import Change, TimeChange, diff_runs
from hetbench.results.loading import load_run
from hetbench.results.row import Row
from hetbench.results.run import Run
from hetbench.results.sweeps import Sweep
from hetbench.support.cache_entries import cache_folder, cache_path
from hetbench.support.errors import (
    DeviceError,
    DeviceMemoryError,
    HetbenchError,
    InputError,
    InputWarning,
    PluginError,
    UnsupportedError,
)
from hetbench.support.files import check_writable, open_output, write_whole
from hetbench.support.locks import hold_lock
from hetbench.support.progress import show_progress
from hetbench.support.scratch import scratch_folder

__all__ = [
    "Accelerator",
    "Answer",
    "Array",
    "Benchmark",
    "Buffer",
    "Change",
    "Conformance",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DeviceMemoryError",
    "Extension",
    "Finding",
    "HetbenchError",
    "InputError",
    "InputWarning",
    "Interrupted",
    "Inventory",
    "Option",
    "Parameter",
    "Plugin",
    "PluginError",
    "Problem",
    "Program",
    "Row",
    "Run",
    "Runner",
    "Shared",
    "Sweep",
    "TimeChange",
    "UnsupportedError",
    "Variant",
    "Work",
    "Workload",
    "available_memory",
    "cache_folder",
    "cache_path",
    "check",
    "check_writable",
    "compare",
    "diff_runs",
    "find_devices",
    "hold_lock",
    "hookimpl",
    "hooks_for_modules",
    "installed_plugins",
    "load_run",
    "open_output",
    "save_report",
    "scratch_folder",
    "show_progress",
    "usable_cores",
    "usable_threads",
    "verify_close",
    "verify_exact",
    "verify_unordered",
    "write_whole",
]
