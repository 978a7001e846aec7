"""hetbench proves a GPU kernel right and says how much faster it really is.

This module, `hetbench.jit`, `hetbench.lanes`, `hetbench.sequences` and `hetbench.history` are the
public API.
"""

from hetbench.conformance import check
from hetbench.conformance.findings import Conformance, Finding
from hetbench.declarations import Extension, Option, Parameter, Plugin, Variant, Work, Workload
from hetbench.devices.accelerator import Accelerator, Buffer, Program
from hetbench.devices.base import Device
from hetbench.devices.discovery import find_devices
from hetbench.devices.info import DeviceInfo, Inventory, available_memory
from hetbench.errors import (
    DeviceError,
    HetbenchError,
    InputError,
    InputWarning,
    PluginError,
    UnsupportedError,
)
from hetbench.files import cache_folder, check_writable, open_output, write_whole
from hetbench.hookspecs import hookimpl
from hetbench.locks import hold_lock
from hetbench.measure.compare import Interrupted, compare
from hetbench.problem import Answer, Array, Problem
from hetbench.progress import show_progress
from hetbench.registry import installed_plugins
from hetbench.report import save_report
from hetbench.results.diff import Change, diff_runs
from hetbench.results.loading import load_run
from hetbench.results.row import Row
from hetbench.results.run import Run
from hetbench.results.sweeps import Sweep
from hetbench.runner import Runner
from hetbench.variant_modules import hooks_for_modules
from hetbench.verifiers import verify_close, verify_exact

__all__ = [
    "Accelerator",
    "Answer",
    "Array",
    "Buffer",
    "Change",
    "Conformance",
    "Device",
    "DeviceError",
    "DeviceInfo",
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
    "Sweep",
    "UnsupportedError",
    "Variant",
    "Work",
    "Workload",
    "available_memory",
    "cache_folder",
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
    "show_progress",
    "verify_close",
    "verify_exact",
    "write_whole",
]
