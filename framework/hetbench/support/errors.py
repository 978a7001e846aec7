"""The errors and warnings that users are meant to read."""

from collections.abc import Iterable
from typing import Any


class HetbenchError(Exception):
    """Base of the errors that are shown as a message, with no traceback.

    If the error stops `compare`, `run` is a `Run` of the rows so far.
    """

    run: Any = None


class InputError(HetbenchError):
    """Bad usage or a bad file. The message names the file, the place and the cause."""


class PluginError(HetbenchError):
    """A plugin does not keep to the contract in `hookspecs`."""


class DeviceError(HetbenchError):
    """A device cannot do what was asked: compile a kernel, or find the memory."""


class DeviceMemoryError(DeviceError):
    """The input needs more memory than the device has free, or allows in one buffer."""


class CompileError(DeviceError):
    """A kernel's source does not compile."""


class ClusterError(HetbenchError):
    """A cluster went away while it was in use."""


class UnsupportedError(InputError):
    """A variant does not take this input, by design. `bench compare` skips it with the reason."""


class MissingLibraryError(UnsupportedError):
    """A variant lacks its compiler, or its library was built without support for the device."""


class CacheError(InputError):
    """The cache or TMPDIR cannot be written. That is no fault of the variant that was running."""


class InputWarning(UserWarning):
    """The input was used, but perhaps not as its owner expects."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones."""
    return InputError(f"unknown {kind} {name!r}; choose from: {', '.join(valid) or '(none)'}")


def does_not_open(device: str, error: Exception, *, is_full: bool) -> DeviceError:
    """The error for a device whose driver refuses a context."""
    if is_full:
        return DeviceMemoryError(
            f"{device} does not open: it has too little free memory, perhaps because of another "
            f"process ({error})"
        )
    return DeviceError(f"{device} does not open ({error})")
