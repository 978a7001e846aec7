"""hetbench proves a GPU kernel right and says how much faster it really is.

This module, `hetbench.jit`, `hetbench.lanes`, `hetbench.sequences` and `hetbench.history` are the
public API.
"""

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Buffer, Shared
from hetbench.devices.base import Array, Device
from hetbench.devices.cpu.cores import available_memory, usable_cores, usable_threads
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
from hetbench.plugin.functions.modules import BoundModule, with_module
from hetbench.plugin.problem import Problem
from hetbench.plugin.registry import installed_plugins
from hetbench.plugin.variant_modules import hooks_for_modules
from hetbench.report import save_report
from hetbench.report.error_map import error_map_html
from hetbench.report.run import Run, load_run
from hetbench.report.tuning import Tuning
from hetbench.results.diff import Change, TimeChange
from hetbench.results.pairing import diff_runs
from hetbench.results.row import Row
from hetbench.results.sweeps import Sweep
from hetbench.session.candidate import Candidate
from hetbench.session.session import Session, Task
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
from hetbench.tools.check import check
from hetbench.tools.check.findings import Conformance, Finding
from hetbench.tools.compare import compare
from hetbench.tools.profile import profile
from hetbench.tools.profile.findings import Profile
from hetbench.tools.runner import Runner
from hetbench.tools.running import Interrupted
from hetbench.tools.tune import tune
from hetbench.verification.comparisons import Answer, verify_close, verify_exact
from hetbench.verification.outputs import Indexes, Output, Quantised, verify_rounding
from hetbench.verification.places import ErrorMap
from hetbench.verification.unordered import verify_unordered
from hetbench.verification.values import Domain

__all__ = [
    "Accelerator",
    "Answer",
    "Array",
    "Benchmark",
    "BoundModule",
    "Buffer",
    "Candidate",
    "Change",
    "Conformance",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DeviceMemoryError",
    "Domain",
    "ErrorMap",
    "Extension",
    "Finding",
    "HetbenchError",
    "Indexes",
    "InputError",
    "InputWarning",
    "Interrupted",
    "Inventory",
    "Option",
    "Output",
    "Parameter",
    "Plugin",
    "PluginError",
    "Problem",
    "Profile",
    "Program",
    "Quantised",
    "Row",
    "Run",
    "Runner",
    "Session",
    "Shared",
    "Sweep",
    "Task",
    "TimeChange",
    "Tuning",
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
    "error_map_html",
    "find_devices",
    "hold_lock",
    "hookimpl",
    "hooks_for_modules",
    "installed_plugins",
    "load_run",
    "open_output",
    "profile",
    "save_report",
    "scratch_folder",
    "show_progress",
    "tune",
    "usable_cores",
    "usable_threads",
    "verify_close",
    "verify_exact",
    "verify_rounding",
    "verify_unordered",
    "with_module",
    "write_whole",
]
