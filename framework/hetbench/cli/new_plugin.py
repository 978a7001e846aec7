"""`bench new-plugin`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from hetbench.scaffold import write_plugin


def command(name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Write a small plugin that works at once into the folder NAME. No file is overwritten."""
    for path in write_plugin(name, Path(name)):
        print(path)
    print(f"\nNext:\n  cd {name}\n  pip install -e .\n  bench compare --plugin {name}")
