"""One-token changes to kernel source, for `mutation_trial.py`."""

import itertools
import random
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple


def _swaps(pairs: str, context: str = r"(?<= ){}(?=\s)") -> dict[str, str]:
    """Rules from `old new` pairs. By default a token needs spaces, which a pointer's `*` lacks."""
    split = (pair.split() for pair in pairs.split(","))
    return {context.format(re.escape(old)): new for old, new in split}


NAME = r"\b{}\b"
# For each kind of change, the patterns of its tokens and their replacements.
RULES = {
    "bound": _swaps("< <=, <= <, > >=, >= >"),
    "index": {r"(?<= [-+] )1\b": "0", r"(?<=[a-z])\]": " + 1]", r"(?<=[a-z])(?=\])": " - 1"}
    | _swaps("thread_in_grid thread_in_block, thread_in_block thread_in_grid", NAME)
    | _swaps("block_in_grid thread_in_block, block_in_grid_y block_in_grid", NAME)
    | _swaps("thread_in_block_y thread_in_block", NAME),
    "barrier": {r"\bsync_block\(\)": ""},
    "initial value": _swaps("0 1, 1 0, -INFINITY 0, true false, false true", r"(?<= = ){}(?=[,;])"),
    "operator": _swaps("+ -, - +, * +, / *, % /, += -=, -= +=, /= *=, << >>, >> <<, == !=, != ==")
    | _swaps("&& ||, || &&, & |, | &, ^ |, |= &=, &= |=")
    | _swaps("LESSER GREATER, GREATER LESSER, fmax fmin", NAME),
}
COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)


class Mutant(NamedTuple):
    file: str
    line: int  # from 1
    kind: str
    before: str
    after: str

    def applied_to(self, source: str) -> str:
        lines = source.split("\n")
        lines[self.line - 1] = self.after
        return "\n".join(lines)


def draw(sources: Mapping[str, str], conditions: Mapping[str, bool], seed: int) -> list[Mutant]:
    """All mutants of the files in a seeded order, in which the kinds take turns.

    `conditions` says which `#if` lines hold. All branches of any other one are left alone.
    """
    found = [
        mutant for file in sorted(sources) for mutant in _mutants(file, sources[file], conditions)
    ]
    random.Random(seed).shuffle(found)
    by_kind = ([mutant for mutant in found if mutant.kind == kind] for kind in RULES)
    turns = itertools.zip_longest(*by_kind)
    return [mutant for turn in turns for mutant in turn if mutant]


def _mutants(file: str, source: str, conditions: Mapping[str, bool]) -> Iterator[Mutant]:
    lines = source.split("\n")
    for number, code in _compiled_lines(file, source, conditions):
        line = lines[number]
        for kind, rules in RULES.items():
            for pattern, new in rules.items():
                for token in re.finditer(pattern, code + "\n"):
                    after = line[: token.start()] + new + line[token.end() :]
                    yield Mutant(file, number + 1, kind, line, after)


def _compiled_lines(
    file: str, source: str, conditions: Mapping[str, bool]
) -> Iterator[tuple[int, str]]:
    """The lines that the compiler sees, numbered from 0, with comments and strings blanked."""
    if file.endswith(".py"):  # only the triple-quoted strings that hold a kernel
        parts = enumerate(source.split('"""'))
        source = "   ".join(
            text if n % 2 and "KERNEL " in text else _blank(text) for n, text in parts
        )
    holds: list[bool | None] = []  # for each open conditional; None if it is not known
    code = COMMENT_OR_STRING.sub(lambda match: _blank(match[0]), source)
    for number, line in enumerate(code.split("\n")):
        text = line.strip()
        if text.startswith("#if"):
            holds.append(bool(re.fullmatch(r"#ifndef \w+_H", text)) or conditions.get(text))
        elif text.startswith("#el"):
            holds[-1] = True if text == "#else" and holds[-1] is False else None
        elif text.startswith("#endif"):
            holds.pop()
        elif all(holds) and (text.startswith("#define") or not text.startswith("#")):
            yield number, line


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
