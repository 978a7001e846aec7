"""`tune`, the function behind `bench tune`.

Each variant, device and workload is a `Study`. Its `Chooser` picks points of the `Space`, with a
`Model` of the times so far, and a `Place` runs them.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from hetbench.cluster.connection import Cluster
from hetbench.devices.cpu.cores import usable_threads
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import Variant
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import LoadedPlugin, load_plugin
from hetbench.report.tuning import Tuning
from hetbench.results.row import parse_metric
from hetbench.session import plan
from hetbench.session.plan import Request, unique_names
from hetbench.session.trial import UntilSampled
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import InputError
from hetbench.tools import outputs
from hetbench.tools.running import Progress, ResultFile
from hetbench.tools.tune.space import Space, space_of
from hetbench.tools.tune.study import Limits
from hetbench.tools.tune.tuner import Tuner
from hetbench.tools.winners import Winners
from hetbench.worker.sampling import THOROUGH

DEFAULT_TRIALS = 200


@cache_session()
def tune(
    plugin: str | Path | Benchmark,
    *,
    variants: Sequence[str] = (),
    workloads: Sequence[str] = (),
    params: Mapping[str, object] | None = None,
    devices: Sequence[str] = (),
    trials: int | None = None,
    budget: float | None = None,
    output: str | Path | None = None,
    metric: str | None = None,
    cache: str = "warm",
    threads: int | None = None,
    seed: int = 0,
    inputs: int = plan.DEFAULT_INPUTS,
    timeout: float | None = None,
    cluster: "Cluster | None" = None,
    json: str | Path | None = None,
    resume: str | Path | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """Search for the fastest verified options. The arguments are those of `bench tune`.

    `trials` and `budget`, in seconds, limit each search; with neither, it gets 200 trials. In
    `params`, a list or a `range` gives an option's values. The winners are added to the file
    `output`. `progress` receives the searches done, those planned, and the best so far. A wrong or
    failed configuration raises nothing: it is among its search's `trials`.
    """
    timeout_or_default = plan.DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout
    plan.check_numbers(seed, timeout_or_default, threads=threads, inputs=inputs, trials=trials)
    if budget is not None and not 0 < budget < math.inf:
        raise InputError(f"budget must be more than 0 seconds, not {budget:g}")
    loaded, named = load_plugin(as_plugin(plugin)), unique_names(variants)
    description = loaded.description
    chosen = plan.choose_variants(loaded, named, (), description.variants)
    params, options = plan.split_params(description, chosen, params or {})
    spaces = _spaces(loaded, chosen, options, are_named=bool(named))
    request = Request(
        plugin=loaded,
        workloads=plan.plan_workloads(description, unique_names(workloads), params, int(seed)),
        variants=list(spaces),
        named=named,
        required=(),
        options=options,
        devices=unique_names(devices),
        caches=[cache],
        threads=usable_threads(threads) if threads else None,
        timeout=timeout_or_default,
        rule=UntilSampled(THOROUGH),
        metric=parse_metric(description.metric if metric is None else metric),
        inputs=int(inputs),
    )
    limits = Limits(DEFAULT_TRIALS if trials is None and not budget else trials, budget, timeout)
    if output and (result := json or resume) and Path(output).resolve() == Path(result).resolve():
        raise InputError(f"{output}: cannot hold both the winners and the run; name another")
    with contextlib.ExitStack() as stack:
        winners = None
        if output:
            stack.enter_context(outputs.reserving(Path(output)))
            winners = Winners(Path(output), description.name, may_be_new=True)
        file = ResultFile(stack, request, json, resume)
        with Tuner(request, spaces, limits, file, winners, progress) as tuner:
            return tuner.run(cluster)


def _spaces(
    plugin: LoadedPlugin,
    variants: Sequence[Variant],
    options: Mapping[str, object],
    *,
    are_named: bool,
) -> dict[Variant, Space]:
    """The spaces of the variants that have something to search, which a named variant must."""
    spaces = {variant: space_of(variant, options) for variant in variants}
    fixed = [
        variant
        for variant, space in spaces.items()
        if not space.searched and not options.keys() & space.axes
    ]
    if fixed and (are_named or len(fixed) == len(spaces)):
        who = f"variant {fixed[0].name}" if are_named else plugin.description.name
        names = [name for variant in fixed for name in variant.defaults]
        raise InputError(
            f"{who} has nothing to tune; declare an option's choices, as in `block: "
            "Literal[64, 128] = 64`"
            + (f", or give values, as in -p {names[0]}=1..8" if names else "")
        )
    return {variant: space for variant, space in spaces.items() if variant not in fixed}
