"""The environment variables that a plugin's code sets, which later processes would inherit."""

import contextlib
import os
from collections.abc import Iterator, Mapping

from hetbench.devices.cpu.cores import thread_variables

Settings = Mapping[str, str | None]  # None stands for a variable that is not set

_before_loading: dict[str, str | None] = {}
_after_loading: dict[str, str | None] = {}


def changed_since(before: Mapping[str, str]) -> set[str]:
    """The names of the variables that differ now. Those for threads are hetbench's to set."""
    names = (before.keys() | os.environ.keys()) - thread_variables(1).keys()
    return {name for name in names if before.get(name) != os.environ.get(name)}


@contextlib.contextmanager
def noting_variables() -> Iterator[None]:
    """A block that loads a plugin."""
    before = dict(os.environ)
    yield
    for name in changed_since(before):
        _before_loading.setdefault(name, before.get(name))
        _after_loading[name] = os.environ.get(name)


def set_by_loading() -> Settings:
    """What the plugins that this process has loaded have set, and is still so."""
    return {name: value for name, value in _after_loading.items() if os.environ.get(name) == value}


def before_loading() -> Settings:
    """The settings that undo `set_by_loading`."""
    return {name: _before_loading[name] for name in set_by_loading()}
