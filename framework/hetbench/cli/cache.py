"""`bench cache`, which shows and clears the cache."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Option

from hetbench.support.cache_entries import LIMIT_VARIABLE, cache_limit, evict, list_entries
from hetbench.support.files import cache_root
from hetbench.support.scratch import sweep


def command(
    clear: Annotated[bool, Option("--clear", help="Delete all that is not in use.")] = False,
) -> None:
    """Show where the cache is and what it holds, or clear it."""
    root, limit, sizes = cache_root(), cache_limit(), Counter[str]()
    if clear:
        evict(root, 0)
        sweep(Path(tempfile.gettempdir()))
    for entry in list_entries(root):
        sizes[entry.name.parts[0]] += entry.size
    print(f"{root}: {decimal(sizes.total())}, with a limit of {decimal(limit)} ({LIMIT_VARIABLE})")
    if clear and sizes.total():
        print("What is left is in use, or cannot be deleted:")
    for kind, size in (+sizes).most_common():
        print(f"{decimal(size):>10}  {kind}")
