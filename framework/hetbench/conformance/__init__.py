"""`check`, the function behind `bench check`: does a plugin keep the contract?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hetbench.conformance.declaration_checks import check_declarations
from hetbench.conformance.findings import Conformance, Finding
from hetbench.conformance.workload_checks import WorkloadChecks
from hetbench.devices.discovery import find_devices
from hetbench.measure import plan
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import load_plugin
from hetbench.support.errors import PluginError
from hetbench.support.scratch import scratch_folder

DEFAULTS = ("check", "small")  # the first of these workloads or groups that a plugin has is checked


def check(
    plugin: str | Path | Benchmark,
    *,
    workloads: Sequence[str] = (),
    params: Mapping[str, object] | None = None,
    variants: Sequence[str] = (),
    timeout: float = plan.DEFAULT_TIMEOUT_SECONDS,
    on_activity: Callable[[str], None] = lambda _: None,
) -> Conformance:
    """Check a plugin, or an extension's variants. The arguments are those of `bench check`.

    In a test: `report = hetbench.check("name")`, then `assert report.ok, report`.
    """
    plan.check_numbers(0, timeout)
    try:
        plugin = as_plugin(plugin)
        loaded = load_plugin(plugin, with_extensions=False)
    except PluginError as error:
        return Conformance([Finding("declarations", "failed", str(error))])
    findings = check_declarations(loaded, plugin)
    workloads, variants = plan.unique_names(workloads), plan.unique_names(variants)
    description = loaded.description
    chosen = [loaded.variant(one) for one in variants] or loaded.requested.description.variants
    params, options = plan.split_params(description, chosen, params or {})
    known = {*description.groups, *(one.name for one in description.workloads)}
    workloads = workloads or [name for name in DEFAULTS if name in known and not params][:1]
    planned = plan.plan_workloads(description, workloads, params, seed=0)
    chosen = [description.variant(one.name) for one in chosen if one.name != REFERENCE]
    inventory = find_devices((variant.backend for variant in chosen), for_libraries=True)
    cases = plan.plan_cases(chosen, inventory, [], named=bool(variants))
    cases = plan.with_options(cases, options)
    for workload in planned:
        with scratch_folder() as folder:
            checks = WorkloadChecks(loaded, workload, folder, timeout, on_activity)
            swept = _swept_values(workload, planned)
            findings += [
                replace(finding, swept=swept) for finding in checks.run(plugin, cases, params)
            ]
    return Conformance(findings)


def _swept_values(workload: Workload, planned: Sequence[Workload]) -> str:
    """The values that tell a workload from the other points of a sweep."""
    others = [one.params for one in planned if one.name == workload.name]
    swept = (f"{k}={v}" for k, v in workload.params.items() if any(o[k] != v for o in others))
    return " ".join(swept)
