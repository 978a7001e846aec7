"""The plugin as it was at a git revision, the base of `bench compare --against`.

The base's files are copied into the cache, and the checkout is not changed. A revision that the
clone lacks is exit 2, and so is a run in which no variant could be measured.

- The rows are the working tree's variants, with the reference only if it is named. `--json`,
  `--csv` and `--html` get these rows, whose `init` and `compile` were measured beside other
  processes. `--cluster` and `--resume` cannot be used.
- A variant from another repository is left out with a warning, so to compare an extension, give its
  name to `--plugin`. A variant that is gone gets a warning, or is exit 1 if an extension no longer
  loads.
- The base brings every module, kernel file and submodule that it has in the repository, its
  options' defaults, and the environment variables that it sets when it is loaded. Its working
  directory, and the paths in its environment variables, are in the copy.
- Both sides use the working tree's input and reference answer, generated modules such as
  `_version.py`, and the installed hetbench and libraries. A library that is built outside the
  repository counts as installed, so both sides share it unnoticed.
- A base that lacks a variant, does not load, fails or is wrong is not compared. The working tree's
  variant is still verified, with a note and a warning. The base is not built, so this also happens
  if it needs a compiled file that git lacks, or cannot take the new input.
- A base that ran the working tree's code is not compared either, and its row is `inconclusive`.
  That happens if it names a changed file by its absolute path, or loads a library or module that
  git ignores.
"""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from hetbench.plugin.old_tree import OldTree
from hetbench.plugin.registry import Code, load_plugin
from hetbench.plugin.sources import KERNEL_SUFFIXES, home_folder, is_installed
from hetbench.plugin.variables import before_loading, set_by_loading
from hetbench.results.failures import Failure, Kind
from hetbench.session.plan import Request
from hetbench.session.workers.server import Report
from hetbench.support.cache_entries import cache_path
from hetbench.support.errors import InputError, PluginError
from hetbench.support.files import cache_root
from hetbench.support.git import export_commit, git, try_git
from hetbench.support.locks import hold_lock
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess


class OldVariant(NamedTuple):
    backend: str
    defaults: Mapping[str, Any]
    code: Code
    tree: OldTree  # with the variables that the old plugin sets


@dataclass(frozen=True)
class Revision:
    name: str  # as the user gave it
    commit: str
    tree: OldTree
    variants: "Future[Mapping[str, OldVariant] | Failure]"  # or why its plugin does not load

    def borrowed_code(self, used: set[Path]) -> Path | None:
        """A file of the working tree that a base ran, and that may differ in the revision.

        `used` are the base's `Usage.files`. A path that one of them spells out counts too.
        """
        tree = self.tree
        pattern = re.compile(re.escape(os.fsencode(tree.root)) + rb"[^'\"\s{]*")
        copied = (file for file in used if file.is_relative_to(tree.copy) and file.is_file())
        spelt_out = (text for file in copied for text in pattern.findall(file.read_bytes()))
        named = {Path(os.fsdecode(text)) for text in spelt_out}
        caches = [cache_root(), *(Path(v) for k, v in os.environ.items() if "CACHE" in k and v)]
        for path in sorted(path.resolve() for path in used | named if path.exists()):
            is_in_tree = tree.moved(path) != path and not any(map(path.is_relative_to, caches))
            if is_in_tree and self._may_differ(path):
                return path.relative_to(tree.root)
        return None

    def _may_differ(self, path: Path) -> bool:
        if path.is_dir():
            return bool(git(path, "diff", "--name-only", self.commit, "--", "."))
        if (old := self.tree.moved(path)).exists() and not old.samefile(path):
            return old.read_bytes() != path.read_bytes()
        # git lacks it, so it was built or generated from the working tree.
        is_native = ".so" in path.suffixes or os.access(path, os.X_OK)
        is_source = path.suffix in (".py", *KERNEL_SUFFIXES) and "version" not in path.name
        return is_native or is_source


@contextlib.contextmanager
def open_revision(name: str, plugin: str, request: Request, report: Report) -> Iterator[Revision]:
    """Write the revision's files into the cache, for the length of the block."""
    root = _repository_of(request.plugin.requested.file)
    commit = try_git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    if not (commit and commit.isalnum()):
        raise InputError(f"--against {name!r}: {root} has no such commit; fetch it first")
    # The same revision always has the same path, so its compiled code stays in the caches.
    key = hashlib.sha256(ascii((root, commit)).encode()).hexdigest()[:24]
    copy = cache_path("revisions", key).resolve()
    tree = OldTree(root, copy, request.plugin.requested.file, before_loading())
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
    values = (value for workload in request.workloads for value in workload.params.values())
    paths = {Path(os.path.abspath(value)) for value in values if isinstance(value, Path)}  # noqa: PTH100
    home = home_folder(tree.plugin_file)
    modules = ":(glob)**/*.py" if (home / "__init__.py").exists() else ":(glob)*.py"
    ignored = try_git(
        home, "ls-files", "--others", "--ignored", "--exclude-standard", "-z", modules
    )
    paths |= {home / name for name in (ignored or "").split("\0") if name}
    for path in paths:
        if path.exists() and path.is_relative_to(tree.root):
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


def _load(tree: OldTree, plugin: str, request: Request) -> Mapping[str, OldVariant] | Failure:
    if not tree.moved(request.plugin.requested.file).exists():
        return {}
    plugin = str(tree.moved(Path(plugin))) if plugin.endswith(".py") else plugin
    try:
        return call_in_subprocess(_list_variants, tree, plugin, timeout=request.timeout)
    except subprocess.TimeoutExpired:
        return Failure(Kind.TIMEOUT, f"it did not load in {request.timeout:g} s")
    except SubprocessFailedError as error:
        cause = str(error).removeprefix(f"{PluginError.__module__}.PluginError: ")
        return Failure(Kind.EXCEPTION, cause.replace(f"{tree.copy}/", ""))


def _list_variants(tree: OldTree, name: str) -> dict[str, OldVariant]:
    tree.enter()
    plugin = load_plugin(name)
    tree = replace(tree, variables={**tree.variables, **set_by_loading()})
    return {
        variant.name: OldVariant(variant.backend, variant.defaults, plugin.code(variant), tree)
        for variant in plugin.description.variants
    }
