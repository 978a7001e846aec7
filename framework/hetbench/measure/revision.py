"""The plugin as it was at a git revision, the base of `bench compare --against`."""

import contextlib
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hetbench.measure.plan import Case, Request
from hetbench.measure.process import Report, VariantError
from hetbench.plugin.old_tree import OldTree
from hetbench.plugin.registry import load_plugin
from hetbench.plugin.sources import home_folder, is_installed
from hetbench.support.cache_entries import cache_path
from hetbench.support.errors import InputError, PluginError
from hetbench.support.git import export_commit, git, try_git
from hetbench.support.locks import hold_lock
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess


class OldVariant(NamedTuple):
    backend: str
    defaults: Mapping[str, Any]
    job_fields: Mapping[str, Any]


@dataclass(frozen=True)
class Revision:
    name: str  # as the user gave it
    commit: str
    tree: OldTree
    variants: "Future[Mapping[str, OldVariant] | VariantError]"  # or why its plugin does not load

    def job_fields(self, case: Case) -> Mapping[str, Any] | VariantError | None:
        """How the base's job for a case differs; or why it has none; or None, if it lacks it."""
        if isinstance(variants := self.variants.result(), VariantError):
            return variants
        old = variants.get(case.variant.name)
        if not old or old.backend != case.variant.backend:
            return None
        options = {key: dict(case.given).get(key, value) for key, value in old.defaults.items()}
        return {**old.job_fields, "options": options, "old_tree": self.tree}


@contextlib.contextmanager
def open_revision(name: str, plugin: str, request: Request, report: Report) -> Iterator[Revision]:
    """Write the revision's files into the cache, for the length of the block."""
    root = _repository_of(request.plugin.requested.file)
    commit = try_git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    if not (commit and commit.isalnum()):
        raise InputError(f"--against {name!r}: {root} has no such commit; fetch it first")
    # The same revision always has the same path, so its compiled code stays in the caches.
    key = hashlib.sha256(ascii((root, commit)).encode()).hexdigest()[:24]
    tree = OldTree(root, cache_path("revisions", key).resolve(), request.plugin.requested.file)
    with hold_lock(tree.copy.with_suffix(".lock"), lambda: report("waiting for another run")):
        shutil.rmtree(tree.copy, ignore_errors=True)
        try:
            export_commit(root, commit, tree.copy)
            _link_renamed_plugin(tree, commit)
            _link_files_outside_git(tree, request)
            with ThreadPoolExecutor(1) as background:  # while the devices are being listed
                yield Revision(name, commit, tree, background.submit(_load, tree, plugin, request))
        finally:
            shutil.rmtree(tree.copy, ignore_errors=True)


def _repository_of(file: Path) -> Path:
    if is_installed(file) or try_git(file.parent, "check-ignore", "--", file.name):
        raise InputError(
            f"--against needs the plugin's source under git, but {file} is installed or ignored; "
            "install the plugin with `pip install -e`"
        )
    try:
        return Path(git(file.parent, "rev-parse", "--show-toplevel")).resolve()
    except InputError as error:
        raise InputError(f"--against needs {file} to be in a git repository: {error}") from None


def _link_renamed_plugin(tree: OldTree, commit: str) -> None:
    """If the plugin's module has been renamed, let the base's be found under the new name."""
    if (link := tree.moved(tree.plugin_file)).exists():
        return
    renames = ("diff-index", "-M", "--diff-filter=R", "--name-status", "-z", commit, "--")
    fields = git(tree.root, *renames).split("\0")
    for old, new in zip(fields[1::3], fields[2::3], strict=True):
        if tree.root / new == tree.plugin_file:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(tree.copy / old)


def _link_files_outside_git(tree: OldTree, request: Request) -> None:
    """Lend the base the files that parameters name, and ignored modules such as `_version.py`."""
    values = (value for one in request.workloads for value in one.params.values())
    paths = {Path(os.path.abspath(one)) for one in values if isinstance(one, Path)}  # noqa: PTH100
    home = home_folder(tree.plugin_file)
    modules = ":(glob)**/*.py" if (home / "__init__.py").exists() else ":(glob)*.py"
    ignored = try_git(
        home, "ls-files", "--others", "--ignored", "--exclude-standard", "-z", modules
    )
    paths |= {home / name for name in (ignored or "").split("\0") if name}
    for path in (one for one in paths if one.exists() and one.is_relative_to(tree.root)):
        _link_missing(tree.root, tree.copy, path.relative_to(tree.root).parts)


def _link_missing(source: Path, link: Path, parts: Sequence[str] = ()) -> None:
    """Link whatever the copy lacks of the file or folder at `parts` below `source`."""
    if not link.exists() and (source.is_symlink() or not parts):
        link.unlink(missing_ok=True)  # a relative link that leads out of the repository
        link.symlink_to(source.resolve())
    elif source.is_dir() and not (link.is_symlink() or link.is_file()):
        link.mkdir(exist_ok=True)
        for name in parts[:1] or [child.name for child in source.iterdir()]:
            _link_missing(source / name, link / name, parts[1:])


def _load(tree: OldTree, plugin: str, request: Request) -> Mapping[str, OldVariant] | VariantError:
    if not tree.moved(request.plugin.requested.file).exists():
        return {}
    plugin = str(tree.moved(Path(plugin))) if plugin.endswith(".py") else plugin
    try:
        return call_in_subprocess(_list_variants, tree, plugin, timeout=request.timeout)
    except subprocess.TimeoutExpired:
        return VariantError("failed", f"it did not load in {request.timeout:g} s")
    except SubprocessFailedError as error:
        cause = str(error).removeprefix(f"{PluginError.__module__}.PluginError: ")
        return VariantError("failed", cause.replace(f"{tree.copy}/", ""))


def _list_variants(tree: OldTree, name: str) -> dict[str, OldVariant]:
    tree.enter()
    plugin = load_plugin(name)
    return {
        variant.name: OldVariant(
            variant.backend, dict(variant.defaults), plugin.job_fields(variant)
        )
        for variant in plugin.description.variants
    }
