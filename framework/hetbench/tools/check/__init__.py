"""`check`, the function behind `bench check`: does a plugin keep the contract?

These are its checks, each with what it takes to pass:

- `declarations`: the plugin loads under its own name, every hook has `@hookimpl`, and each default
  fits its `Parameter`.
- `prepare`: a second call, and another process, give the same problem.
- `reference`: two processes give exactly the same answer, which `verify` accepts.
- `verify`: it rejects, without raising, an answer in which one array has an element changed, has a
  NaN, is zeroed or is cut short. These faults are large, so they do not show that a tolerance is
  tight enough.
- `variant`: it passes the gate on three seeds and on awkward sizes. A variant with no device is
  skipped, and for an extension only its own variants are run.
- `values`: it is right on other values. `--values` tries only those.
- `sanitizer`: compute-sanitizer or Oclgrind finds nothing in a CUDA or OpenCL variant.

`warning` and `not checked` are no failures. It is a failure if no variant but the reference could
run, if a named variant lacks its library, or if a required one is skipped. `--json` writes `ok` and
the `findings`, each with its `check`, `outcome`, `message`, `workload`, `variant` and kind of
`failure`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import load_plugin
from hetbench.results.failures import shortfalls
from hetbench.session import plan
from hetbench.session.session import Session
from hetbench.session.swept_values import check_size
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import PluginError
from hetbench.tools.check.declaration_checks import check_declarations
from hetbench.tools.check.findings import Conformance, Finding
from hetbench.tools.check.workload_checks import check_workload

DEFAULTS = ("check", "small")  # the first of these workloads or groups that a plugin has is checked


@cache_session()
def check(
    plugin: str | Path | Benchmark,
    *,
    workloads: Sequence[str] = (),
    params: Mapping[str, object] | None = None,
    variants: Sequence[str] = (),
    require: Sequence[str] = (),
    values: str | None = None,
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
    findings, description = check_declarations(loaded, plugin), loaded.description
    workloads, named, required = map(plan.unique_names, (workloads, variants, require))
    chosen = plan.choose_variants(loaded, named, required, loaded.requested.description.variants)
    params, options = plan.split_params(description, chosen, params or {})
    known = {*description.groups, *(workload.name for workload in description.workloads)}
    workloads = workloads or [name for name in DEFAULTS if name in known and not params][:1]
    planned = plan.plan_workloads(description, workloads, params, seed=0)
    chosen = [variant for variant in chosen if variant.name != REFERENCE]

    def report(activity: str) -> None:
        on_activity(f"{workload.name}: {activity}")

    with Session(timeout=timeout, on_activity=report) as session:
        inventory = session.find_devices(
            plan.backends_for(description, chosen, []), for_libraries=True
        )
        cases = plan.with_options(plan.plan_cases(chosen, inventory, [], named=named), options)
        check_size(len(planned) * len(cases))
        for workload in planned:
            found = check_workload(session, loaded, plugin, workload, cases, params, values)
            swept = _swept_values(workload, planned)
            findings += [replace(finding, swept=swept) for finding in found]
    if Conformance(findings).ok:
        findings += _skips_that_fail(findings, named, required)
    return Conformance(findings)


def _skips_that_fail(
    findings: Sequence[Finding], named: Sequence[str], required: Sequence[str]
) -> Iterator[Finding]:
    outcomes: list[tuple[str, str | None]] = [(REFERENCE, None)]
    outcomes += [(f.variant, f.failure) for f in findings if f.check == "variant" and f.variant]
    for shortfall in shortfalls(outcomes, named, required):
        yield Finding("variant", "failed", shortfall)


def _swept_values(workload: Workload, planned: Sequence[Workload]) -> str:
    """The values that tell a workload from the other points of a sweep."""
    others = [other.params for other in planned if other.name == workload.name]
    return " ".join(
        f"{name}={value}"
        for name, value in workload.params.items()
        if any(other[name] != value for other in others)
    )
