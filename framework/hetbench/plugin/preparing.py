"""Calls a plugin's `prepare`, and checks what it returns."""

import warnings
from dataclasses import replace

from hetbench.devices.libraries.arrays import library_of
from hetbench.plugin.declarations import Plugin, Workload
from hetbench.plugin.loading import HookModule
from hetbench.plugin.problem import Problem, seed_of_calls
from hetbench.support.errors import InputWarning, PluginError
from hetbench.verification.arrays import namespace


def prepare_on_host(module: HookModule, workload: Workload) -> Problem:
    """The problem of a plugin without `arrays`."""
    problem = prepare_problem(module, workload)
    for name, array in problem.arrays.items():
        if (library := library_of(array)) and "cuda" in str(array.device).lower():
            advice = f'to keep the inputs and the reference there, declare arrays="{library}"'
            warnings.warn(f"{name} is copied from the GPU; {advice}", InputWarning, stacklevel=1)
            break
    return problem.on_host()


def prepare_problem(module: HookModule, workload: Workload) -> Problem:
    """The problem with zeros in its buffers, and with the seed of a random answer."""
    plugin, problem = module.description, module.call("prepare", workload=workload)
    assert isinstance(plugin, Plugin)
    if not isinstance(problem, Problem):
        raise PluginError(f"prepare returned {type(problem).__name__}, not Problem")
    if not 0 <= problem.items < 2**63:
        raise PluginError(f"prepare returned a Problem of {problem.items:,} items")
    if names := [name for name in problem.arrays if not isinstance(name, str)]:
        raise PluginError(f"prepare returned the array {names[0]!r}; an array's name is text")
    problem.named(plugin.gradients)  # a misspelt name is no fault of the reference
    arrays = problem.arrays
    if buffers := problem.named(plugin.buffers):
        zeros = {name: namespace(arrays[name]).zeros_like(arrays[name]) for name in buffers}
        problem = replace(problem, arrays={**arrays, **zeros})
    if plugin.random == "seed":
        problem = replace(problem, params={"seed": seed_of_calls(workload), **problem.params})
    return problem
