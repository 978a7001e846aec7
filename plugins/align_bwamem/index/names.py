"""The names of an index's files."""

from pathlib import Path

SUFFIXES = (".pac", ".ann", ".amb", ".bwt", ".sa")


def index_paths(prefix: Path) -> dict[str, Path]:
    return {suffix: Path(f"{prefix}{suffix}") for suffix in SUFFIXES}


def has_files(prefix: Path) -> bool:
    return any(path.exists() for path in index_paths(prefix).values())


def index_prefix(reference: Path) -> Path:
    """As in bwa, an index that `bwa index -6` named comes first."""
    wide = Path(f"{reference}.64")
    is_wide = index_paths(wide)[".bwt"].exists() or (has_files(wide) and not has_files(reference))
    return wide if is_wide else reference
