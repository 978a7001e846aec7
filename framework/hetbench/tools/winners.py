"""The file of `bench tune`'s winners. `hetbench_tuned` defines its format, and looks options up."""

import json
import warnings
from pathlib import Path
from typing import Any

import hetbench_tuned
from hetbench.plugin.declarations import Workload
from hetbench.results.row import stored_params
from hetbench.results.tuning import Search
from hetbench.session.plan import Case
from hetbench.support.errors import InputError, InputWarning
from hetbench.support.files import fingerprint, is_stream, write_whole

KEY = ("plugin", "variant", "device", "workload", "params")  # a file has one winner for each


class Winners:
    """One plugin's winners in a file. If it `may_be_new`, a missing or empty file has none."""

    def __init__(self, path: Path, plugin: str, *, may_be_new: bool = False) -> None:
        self._path, self._plugin = path, plugin
        is_new = may_be_new and (is_stream(path) or not (path.exists() and path.stat().st_size))
        try:
            self._entries = [] if is_new else list(hetbench_tuned.read_winners(path))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(str(error)) from None
        if not (may_be_new or any(entry["plugin"] == plugin for entry in self._entries)):
            raise InputError(f"{path}: has no winner for {plugin}; run `bench tune`")

    @property
    def label(self) -> str:
        return f"the winners with digest {fingerprint([self._path])[:12]}"

    def nearest(self, case: Case, workload: Workload) -> dict[str, Any] | None:
        wanted = (self._plugin, case.variant.name, case.device and case.device.model)
        own = [e for e in self._entries if (e["plugin"], e["variant"], e["device"]) == wanted]
        own.sort(key=lambda entry: entry.get("workload") != workload.name)  # which breaks a tie
        winner = hetbench_tuned.nearest_winner(own, stored_params(workload.params))
        return winner["options"] if winner else None

    def applied(self, case: Case, workload: Workload) -> Case:
        """The case with the nearest winner's options, under those that the user gave."""
        variant = case.variant
        if not (case.device and variant.options and workload.is_for(variant.name)):
            return case
        if (options := self.nearest(case, workload)) is None:
            place = f"{variant.name} on {case.device.model}, for {workload.name} or its like"
            message = f"{self._path} has no winner of {place}; the defaults are used"
            warnings.warn(message, InputWarning, stacklevel=1)
            return case
        try:
            parsed = {key: variant.option(key).parameter.parse(own) for key, own in options.items()}
        except InputError as error:
            raise InputError(f"{self._path}: {error}; run `bench tune` again") from None
        return case._replace(given=tuple((parsed | dict(case.given)).items()))

    def save(self, search: Search) -> None:
        """Add the search's winner, in place of any earlier one with the same `KEY`."""
        assert search.winner
        new = {name: getattr(search, name) for name in KEY} | {
            "options": search.winner.options,
            "metric": search.metric,
            "seconds": search.winner.time,
            "gain": search.gain,
            "gain_interval": search.gain_interval,
        }
        new = json.loads(json.dumps(new))  # so that a tuple equals the list that it was stored as
        others = [old for old in self._entries if any(old.get(name) != new[name] for name in KEY)]
        self._entries = [*others, new]
        lines = ",\n".join(json.dumps(entry) for entry in self._entries)
        with write_whole(self._path) as stream:
            stream.write(
                f'{{"format": {hetbench_tuned.FORMAT}, "winners": [\n{lines}\n]}}\n'.encode()
            )
