"""A `Candidate`: one case on one prepared workload, from its trial to its row."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from hetbench.plugin.declarations import Metric
from hetbench.plugin.registry import Code
from hetbench.results.row import Row, stored_params
from hetbench.session.plan import Case, DeviceSlot
from hetbench.session.prepared import PreparedWorkload
from hetbench.session.rows import verdict_fields
from hetbench.session.scheduler import Scheduler
from hetbench.session.trial import Evidence, Rule, Trial, UntilSampled, UntilVerified
from hetbench.session.workers.pool import Pool
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import InputError
from hetbench.worker.commands import Command, Open, Reply
from hetbench.worker.sampling import QUICK, THOROUGH


class Candidate:
    """A variant with its device and options. `Task.add` makes one.

    A wrong answer, a crash or a hang raises nothing: it is the row's `status` and `failure`.
    """

    def __init__(
        self, pool: Pool, prepared: PreparedWorkload, case: Case, slot: DeviceSlot, code: Code
    ) -> None:
        self.case, self.slot = case, slot
        self._pool, self._prepared = pool, prepared
        home = prepared.inputs.reference.home
        home = slot.device if home and slot.device.backend == "cuda" else home
        threads = case.timed_threads(slot.threads)
        opening = Open(code, slot.device, threads, home=home, patience=case.patience)
        self.trial = Trial(opening, case.options, case.cache == "cold", case.is_brief)
        self.trial.failure = case.obstacle(prepared.workload)

    @property
    def files(self) -> set[Path]:
        """The code that its row depends on."""
        files = self.trial.files | self._prepared.reference_code
        # A worker cannot list a module whose import failed, nor anything after a crash.
        if self.trial.failure and self.trial.failure.kind.status == "failed":
            files |= self._prepared.python_files
        return files

    def verify(self) -> Row:
        """Put the variant through the whole gate, and time nothing."""
        trial, pool = self.trial, self._pool
        if self.slot.device.is_gpu and not trial.has_begun:
            with pool.exclusive(trial.opening.devices):
                pool.drop_spares()
                pool.open_spares([trial.opening] * 2)  # the second opens meanwhile, for `sample`
        return self._run(UntilVerified())

    def sample(self, processes: int = 1, *, quick: bool = False) -> Row:
        """Time the variant in this many more processes. The gate comes with the first."""
        if processes < 1:
            raise InputError(f"processes must be at least 1, not {processes}")
        total = len(self.trial.evidence.results) + processes
        return self._run(UntilSampled(QUICK if quick else THOROUGH, total))

    def observe(self, command: Command[Reply], launcher: Sequence[str] | None = None) -> Reply:
        """Set a verified variant up in a new process, and return its reply or raise its `Failure`.

        `launcher` is a profiler's command, which starts that process.
        """
        pool, trial = self._pool, self.trial
        with pool.exclusive([self.slot.device]), pool.worker(trial.opening, launcher) as worker:
            worker.ask(trial.set_up(self._prepared.inputs.folder))
            reply = worker.ask(command)
            if launcher:
                worker.dismiss()
            return reply

    def resume(self, row: Row | None) -> None:
        """Keep the processes of an unfinished row, if they ran on the same device."""
        place = (self.slot.host, self.slot.device.identity)
        if row and row.progress and (row.host, row.device_id) == place:
            with contextlib.suppress(msgspec.ValidationError):
                self.trial.evidence = msgspec.convert(row.progress, Evidence)

    def to_row(self, *, finished: bool = True, metric: Metric | None = None) -> Row:
        prepared, case, slot = self._prepared, self.case, self.slot
        workload, plugin = prepared.workload, prepared.plugin.description
        fields: dict[str, Any] = verdict_fields(self.trial, prepared.items)
        if case.device:
            fields |= {
                "device": slot.device.name,
                "device_name": slot.device.model,
                "device_kind": "gpu" if slot.device.is_gpu else "cpu",
                "device_id": slot.device.identity,
                "device_class": slot.device_class,
                "threads": self.trial.opening.threads,
            }
        if "seconds" in fields:
            rates = {name: slot.ceilings[name] for name in prepared.work if name in slot.ceilings}
            fields |= (
                {"work_amounts": prepared.work, "ceiling_rates": rates} if prepared.work else {}
            )
            fields["l2_bytes"] = slot.device.cache_bytes or None
            fields["progress"] = None if finished else msgspec.to_builtins(self.trial.evidence)
        return Row(
            plugin=plugin.name,
            workload=workload.name,
            params=stored_params(workload.params),
            seed=workload.seed,
            items=prepared.items,
            unit=plugin.unit,
            input_digest=prepared.digest,
            prepare_seconds=prepared.prepare_seconds,
            summary=prepared.summary,
            variant=case.variant.name,
            provider=case.variant.provider,
            options=self.trial.options,
            options_given=tuple(name for name, _ in case.given),
            precision=case.variant.precision,
            inputs_device=home.name if (home := self.trial.opening.home) else None,
            host=slot.host,
            cache=case.cache,
            metric=metric or plugin.metric,
            finished=finished,
            second_opinion=self.trial.evidence.second_opinion,
            **fields,
        )

    def _run(self, rule: Rule) -> Row:
        trial = self.trial
        if not self._prepared.inputs.folder.exists():
            raise InputError("this candidate's task or session is closed; load the problem again")
        if trial.failure and not trial.failure.kind.is_final:
            trial.failure = None
        with cache_session(is_step=True):
            Scheduler(self._pool, self._prepared.inputs, rule, lambda *_: None).run([trial])
        return self.to_row(finished=not trial.failure or trial.failure.kind.is_final)
