"""The record of a tuning run. A result file keeps it in its environment, under `tuning`."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from hetbench.plugin.declarations import Metric
from hetbench.results.failures import Kind
from hetbench.results.row import Count, Time

Options = dict[str, Any]
Ratio = Annotated[float, msgspec.Meta(gt=0, le=1e200)]
Measured = Annotated[float, msgspec.Meta(ge=1e-15, le=1e12)]
# These are mistakes in the variant, while a configuration that fails may only not fit the device.
BUGS = (Kind.WRONG_ANSWER, Kind.IGNORED_INPUT, Kind.STRAY_WRITE, Kind.CHANGED_INPUT)


class Outcome(msgspec.Struct, omit_defaults=True):
    """One configuration's time, or else its `failure` and `reason` as in a `Row`."""

    options: Options
    time: Measured | None = None
    failure: str | None = None
    reason: str | None = None

    @property
    def is_bug(self) -> bool:
        return self.failure in BUGS


class Search(msgspec.Struct, kw_only=True):
    """The search for one variant's options, on one device and one workload."""

    plugin: str
    variant: str
    device: str  # the model
    workload: str
    params: dict[str, Any]
    input_digest: str
    metric: Metric
    defaults: Options
    searched: list[str]  # the options that have more than one value
    combinations: Count | None = None  # the valid ones; None if they are too many to count
    trials: list[Outcome] = []  # in the order in which they ended
    search_seconds: Time = 0.0
    patience: Time | None = None  # the seconds after which a set-up or a call has hung

    # These come from new processes, under the whole gate.
    finished: bool = False
    finalists: list[Outcome] = []
    default: Outcome | None = None
    winner: Outcome | None = None
    gain: Ratio | None = None  # the default's time over the winner's
    gain_interval: tuple[Ratio, Ratio] | None = None

    @property
    def wrong(self) -> list[Outcome]:
        is_apart = self.default and self.default not in self.trials
        outcomes = [*self.trials, self.default] if self.default and is_apart else self.trials
        return [outcome for outcome in outcomes if outcome.is_bug]

    @property
    def ranked(self) -> list[Outcome]:
        """The verified trials, the fastest first."""
        return sorted((trial for trial in self.trials if trial.time), key=lambda t: t.time or 0)

    def label(self, outcome: Outcome) -> str:
        names = [name for name in self.defaults if name in self.searched] or list(self.defaults)
        names += [
            n for n, v in self.defaults.items() if n not in names and outcome.options.get(n) != v
        ]
        return " ".join(f"{name}={outcome.options.get(name)}" for name in names)


def searches_in(environment: Mapping[str, Any]) -> list[Search]:
    return msgspec.convert(environment.get("tuning", []), list[Search])
