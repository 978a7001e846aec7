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
        entries = [
            entry
            for entry in self._entries
            if (entry["plugin"], entry["variant"], entry["device"]) == wanted
        ]
        # Of two that are equally near, the workload's own comes first.
        entries.sort(key=lambda entry: entry.get("workload") != workload.name)
        winner = hetbench_tuned.nearest_winner(entries, _params_of(workload))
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
            parsed = {name: variant.option(name).parameter.parse(options[name]) for name in options}
        except InputError as error:
            raise InputError(f"{self._path}: {error}; run `bench tune` again") from None
        return case._replace(given=tuple((parsed | dict(case.given)).items()))

    def update(self, search: Search, workload: Workload) -> None:
        """Put the search's winner in place of the earlier one, or drop one that it found wrong."""
        key = {name: getattr(search, name) for name in KEY} | {"params": _params_of(workload)}
        key = json.loads(json.dumps(key))  # so that a tuple equals the list that it was stored as
        earlier = [old for old in self._entries if all(old.get(name) == key[name] for name in KEY)]
        others = [old for old in self._entries if old not in earlier]
        if search.winner:
            found = {
                "options": search.winner.options,
                "metric": search.metric,
                "seconds": search.winner.time,
                "gain": search.gain,
                "gain_interval": search.gain_interval,
            }
            self._save([*others, key | found])
        elif any(old["options"] == wrong.options for old in earlier for wrong in search.wrong):
            self._save(others)
            message = f"the earlier winner of {search.variant} for {search.workload} is now wrong"
            warnings.warn(f"{self._path}: {message}, and is removed", InputWarning, stacklevel=1)

    def _save(self, entries: list[dict[str, Any]]) -> None:
        self._entries = entries
        lines = ",\n".join(json.dumps(entry) for entry in self._entries)
        with write_whole(self._path) as stream:
            stream.write(
                f'{{"format": {hetbench_tuned.FORMAT}, "winners": [\n{lines}\n]}}\n'.encode()
            )


def _params_of(workload: Workload) -> dict[str, Any]:
    """With the defaults of the optional parameters, as a lookup may give any value of those."""
    return stored_params({**workload.optional, **workload.params})
