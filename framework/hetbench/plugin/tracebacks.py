"""A plugin's exception as a line that points into the plugin's own code."""

import traceback
from pathlib import Path

from hetbench.plugin.sources import PACKAGE
from hetbench.support.errors import HetbenchError

_GO_BETWEENS = {"pluggy", "importlib"}


def describe_exception(error: BaseException) -> str:
    """An exception in a line, with the last place in a plugin's own code that it passed."""
    if isinstance(error, HetbenchError):
        return str(error)
    callers = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<")
        and not Path(frame.filename).resolve().is_relative_to(PACKAGE)
        and not _GO_BETWEENS & set(Path(frame.filename).parts)
    ]
    own = [f for f in callers if Path(f.filename).parent == Path(callers[0].filename).parent]
    place = f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
    text = f"raised {type(error).__name__}: {error}{place}"
    return f"{text}; a variant must not change its input" if "read-only" in text else text
