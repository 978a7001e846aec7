"""Does what a page of the manual says, in the current folder, and checks the output that it shows.

Usage: follow_guide.py PAGE.md

- An `sh` block is run, and must succeed, except for a line that ends in `# exits 1`.
- A block with a title is written to that file.
- A `text` block is part of the last commands' output, where any number may differ and `...` stands
  for anything.
- A `console` block has both: a command after each `$ `, and then their output.
- A block is skipped if the line before it is a comment such as `<!-- needs a GPU -->`.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r'(?ms)^(<!-- needs [^\n]*\n)?```(\w+)(?: title="([^"]+)")?\n(.*?)^```')
NUMBER = re.compile(r"[-+±]?\d+(,\d{3})*(\.\d+)?(e[-+]\d+)?( (s|ms|µs|k|M|G)\b)?")
PROMPTED = re.compile(r"(?m)^\$ (.*)")
END_OF_STEP = "=== shown in the guide ==="
IDENTITY = {"NAME": "test", "EMAIL": "test@example.org"}


def plain(text: str) -> str:
    return " ".join(NUMBER.sub("0", text).split())


def as_script(commands: str) -> str:
    return re.sub(r"(?m)# exits 1$", "&& exit 9 || [ $? = 1 ]", commands)


def main(page: Path) -> None:
    script, shown = ["set -euo pipefail"], []
    for unmet_need, language, title, body in BLOCK.findall(page.read_text()):
        if unmet_need:
            continue
        if title:
            script.append(f"printf %s {shlex.quote(body)} > {shlex.quote(title)}")
        elif language == "sh":
            script.append(as_script(body))
        elif language in ("text", "console"):
            commands = "\n".join(PROMPTED.findall(body))
            script += [as_script(commands), f"echo {END_OF_STEP}"]
            shown.append(PROMPTED.sub("", body))
    git = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in IDENTITY.items()}
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        env=os.environ | git,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    print(done.stdout)
    if done.returncode:
        sys.exit(f"a step of {page.name} exited with status {done.returncode}")
    for text, output in zip(shown, done.stdout.split(END_OF_STEP), strict=False):
        for line in text.splitlines():
            if not re.search(".*".join(map(re.escape, plain(line).split("..."))), plain(output)):
                sys.exit(f"{page.name} shows a line that was not printed: {line}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
