"""The MkDocs hooks that build the site from pages that also read well as plain Markdown.

The navigation comes from index.md, and the reference of the commands from their `--help`. A link
to a file outside docs/, such as an example, leads to a generated page that shows that file.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
OUTSIDE = "source"  # the site's folder for the files outside docs/
NOT_SEARCHED = "---\nsearch: {exclude: true}\n---"  # code would crowd out the guides
COMMANDS_MARK = "<!-- each command's help -->"
# A block of code is matched too, so that what looks like a link inside it is left alone.
CODE_OR_LINK = re.compile(r"(?s)```.*?```|\]\((?P<path>[^)#:]+)(?P<anchor>#[^)]*)?\)")


def on_config(config: MkDocsConfig) -> None:
    """Each heading of index.md is a section, and each item of its list a page."""
    config.nav = [{"Contents": "index.md"}]
    for section in (DOCS / "index.md").read_text().split("\n## ")[1:]:
        links = re.findall(r"(?m)^- \[(.+?)\]\((.+?)\)", section)
        pages = [{title: _place_in_site(DOCS / path)} for title, path in links]
        config.nav.append({section.splitlines()[0]: pages})


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add a page for each file outside docs/ that a page links to."""
    waiting = list(DOCS.glob("*.md"))
    while waiting:
        page = waiting.pop()
        for link in CODE_OR_LINK.finditer(page.read_text()):
            target = (page.parent / (link["path"] or page.name)).resolve()
            place = _place_in_site(target)
            if target.exists() and not files.get_file_from_path(place):
                files.append(File.generated(config, place, content=_as_page(target)))
                if target.suffix == ".md":
                    waiting.append(target)


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each link at its target's place in the site, and fill in the commands."""
    place = Path(page.file.src_uri)
    is_outside = place.is_relative_to(OUTSIDE)
    original = ROOT / place.relative_to(OUTSIDE) if is_outside else DOCS / place

    def relink(link: re.Match[str]) -> str:
        if not link["path"]:
            return link[0]
        target = _place_in_site(original.parent / link["path"])
        return f"]({os.path.relpath(target, place.parent)}{link['anchor'] or ''})"

    markdown = CODE_OR_LINK.sub(relink, markdown)
    return markdown.replace(COMMANDS_MARK, _commands()) if COMMANDS_MARK in markdown else markdown


def _place_in_site(path: Path) -> str:
    path = path.resolve()
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    # MkDocs leaves out names that start with a dot.
    place = f"{OUTSIDE}/{path.relative_to(ROOT)}".replace("/.", "/")
    return place if path.suffix == ".md" else f"{place}.md"


def _as_page(path: Path) -> str:
    """A Markdown file as it is, or else a file's code, or that of each file in a folder."""
    if path.suffix == ".md":
        return path.read_text()
    listing = subprocess.check_output(["git", "ls-files", path], cwd=ROOT, text=True)
    sections = [NOT_SEARCHED, f"# `{path.relative_to(ROOT)}`"]
    for name in listing.splitlines() if path.is_dir() else [str(path.relative_to(ROOT))]:
        language = Path(name.removesuffix(".in")).suffix.lstrip(".")
        sections.append(f'````{language} title="{name}"\n{(ROOT / name).read_text()}\n````')
    return "\n\n".join(sections)


def _commands() -> str:
    names = re.findall(r"(?m)^  (\S+)", _help().partition("Commands:")[2])
    return "\n\n".join(f"## bench {name}\n\n```text\n{_help(name)}```" for name in names)


def _help(*command: str) -> str:
    arguments = [sys.executable, "-m", "hetbench", *command, "--help"]
    return subprocess.check_output(arguments, text=True)
