"""Tells what a plugin's file will import, so that the workers can start on that early."""

import ast
from pathlib import Path


def imported_at_top(file: Path) -> list[str]:
    """The modules that a file imports outside any block, itself or through the files beside it.

    Nothing is run. The list is empty if that code may first set variables for those modules.
    """
    modules: list[str] = []
    files = [file]
    for current in files:  # which grows
        try:
            statements = ast.parse(text := current.read_bytes()).body
        except (OSError, SyntaxError, ValueError):  # which loading the file will report
            return []
        if b"environ" in text:
            return []
        for statement in statements:
            if isinstance(statement, ast.Import):
                modules += [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom) and statement.module:
                modules.append(statement.module)
        beside = (file.parent / f"{module.replace('.', '/')}.py" for module in modules)
        files += [other for other in set(beside) - set(files) if other.is_file()]
    return modules
