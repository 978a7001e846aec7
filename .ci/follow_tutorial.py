"""Does what docs/tutorial.md says, in the current folder, and checks that it prints what it shows.

An `sh` block is run, and must succeed, except for a line that ends in `# exits 1`. A block with a
title is written to that file. A `text` block is part of the last commands' output, where any
number may differ and `...` stands for anything.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).resolve().parent.parent / "docs/tutorial.md"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"[-+±]?\d+(,\d{3})*(\.\d+)?(e[-+]\d+)?( (s|ms|µs|k|M|G)\b)?")
END_OF_STEP = "=== shown in the tutorial ==="
IDENTITY = {"NAME": "test", "EMAIL": "test@example.org"}


def plain(text: str) -> str:
    return " ".join(NUMBER.sub("0", text).split())


def main() -> None:
    script, shown = ["set -euo pipefail"], []
    for language, title, body in BLOCK.findall(TUTORIAL.read_text()):
        if title:
            script.append(f"printf %s {shlex.quote(body)} > {shlex.quote(title)}")
        elif language == "sh":
            script.append(re.sub(r"# exits 1$", "&& exit 9 || [ $? = 1 ]", body, flags=re.M))
        elif language == "text":
            script.append(f"echo {END_OF_STEP}")
            shown.append(body)
        else:
            sys.exit(f"a {language} block of the tutorial is neither run nor written")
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
        sys.exit(f"a step of the tutorial exited with status {done.returncode}")
    for text, output in zip(shown, done.stdout.split(END_OF_STEP), strict=False):
        for line in text.splitlines():
            if not re.search(".*".join(map(re.escape, plain(line).split("..."))), plain(output)):
                sys.exit(f"the tutorial shows a line that was not printed: {line}")


if __name__ == "__main__":
    main()
