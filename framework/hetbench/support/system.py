"""What hetbench needs of the system and of the process that it was started in."""

import os
import sys

from hetbench.support.errors import InputError

# A closed stream's stand-in fails as the stream would, except that messages are dropped.
_STAND_INS = (
    ("stdin", "r", os.O_WRONLY),
    ("stdout", "w", os.O_RDONLY),
    ("stderr", "w", os.O_WRONLY),
)


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise InputError("Windows is not supported; use Linux, which WSL 2 provides with CUDA")


def fill_closed_streams() -> None:
    """Open /dev/null for each closed standard stream, or the next file would get its descriptor."""
    for descriptor, (name, mode, access) in enumerate(_STAND_INS):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, access), True)  # the lowest that is free
            if getattr(sys, name) is None:
                stream = os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False)
                setattr(sys, name, stream)
