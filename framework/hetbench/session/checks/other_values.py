"""Verifies a variant on other values than the plugin made."""

import contextlib
from collections.abc import Callable, Generator, Iterable

from hetbench.results.failures import Failure, Kind
from hetbench.session.checks.kept_worker import DECLINING, KeptWorker
from hetbench.session.inputs import Inputs
from hetbench.session.trial import Trial
from hetbench.session.workers.pool import Pool
from hetbench.session.workers.process import WorkerProcess
from hetbench.verification.rounding import Precision, Varied
from hetbench.verification.values import Domain, Variation
from hetbench.worker.commands import AuditResult


def try_values(
    pool: Pool,
    inputs: Inputs,
    trial: Trial,
    variations: Iterable[Variation],
    precision: Precision | None,
    used: WorkerProcess | None = None,
    on_refusal: Callable[[str], None] = lambda _: None,
    has_shortcuts: Callable[[], bool] = lambda: False,
) -> Generator[tuple[Variation, AuditResult | Failure], None, None]:
    """Yield what each variation gave, unless the reference or the variant declines it.

    `precision` is the one that the variant showed on the plugin's own values. `used` is a process
    of the trial that may serve. `on_refusal` is told why the variant refuses a variation.
    While the caller `has_shortcuts` to rule out, each result names those that pass on its values.
    """
    with contextlib.closing(KeptWorker(pool, trial, worker=used)) as worker:
        for variation in variations:
            if folder := inputs.varied(pool, variation):
                try:
                    found = worker.verify_values(
                        folder, Varied(precision), finds_shortcuts=has_shortcuts()
                    )
                    yield variation, found
                except Failure as failure:
                    if failure.kind is Kind.REFUSED_INPUT:
                        on_refusal(f"no other values of {variation.name}: {failure}")
                    is_declined = failure.kind in DECLINING
                    if not (is_declined or inputs.is_reference_at_fault(pool, folder, failure)):
                        yield variation, _explained(failure, variation, inputs)


def _explained(failure: Failure, variation: Variation, inputs: Inputs) -> Failure:
    if not failure.kind.is_final:
        return failure
    name, domain = variation.name, inputs.domains.get(variation.name, Domain())
    limits = {key: getattr(domain, key) for key in ("minimum", "maximum")}
    given = [f"{key}={value}" for key, value in limits.items() if value != getattr(Domain, key)]
    kinds = ", ".join(f'"{kind}"' for kind in (*domain.skip, variation.kind))
    together = ["together=True"] if domain.together else []
    declaration = ", ".join([*given, f"skip=[{kinds}]", *together])
    failure = failure.after(f"with other values ({variation})")
    failure.reason += (
        f"\n  if {name} never has such values, declare: "
        f'domains={{"{name}": hetbench.Domain({declaration})}}'
    )
    return failure
