import difflib
import re

from mutants import RULES, draw

SOURCE = """\
#ifndef SUM_H
#define SUM_H
/* a < b, and
   c + 1 */
KERNEL void sum(GLOBAL float *x, u32 count) {
    float total = 0;  // total = 0; sync_block();
#pragma unroll 2 * 2
    for (u32 at = thread_in_block(); at < count - 1; at++) total += x[at];
#ifdef __CUDACC__
    total = total * 2;
#else
    total = total * 3;
#endif
    sync_block();
}
#endif
"""
TOKEN = re.compile(r"sync_block\(\)|[-+] \d\b|\w+|[-+<>=]+|\S")  # an offset is one token


def lines_changed(file, source, conditions):
    return {mutant.line for mutant in draw({file: source}, conditions, 0)}


def test_the_seed_decides_the_order_and_the_kinds_take_turns():
    first, again, other = (draw({"sum.h": SOURCE}, {}, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert sorted(first) == sorted(other)
    assert [mutant.kind for mutant in first[: len(RULES)]] == list(RULES)


def test_one_token_changes_and_no_comment():
    for mutant in draw({"sum.h": SOURCE}, {}, 0):
        assert mutant.applied_to(SOURCE) == SOURCE.replace(mutant.before, mutant.after)
        assert mutant.before.partition("//")[2] == mutant.after.partition("//")[2]
        matcher = difflib.SequenceMatcher(None, *map(TOKEN.findall, (mutant.before, mutant.after)))
        (change,) = (step for step in matcher.get_opcodes() if step[0] != "equal")
        assert change[2] - change[1] <= 1 and change[4] - change[3] <= 1, mutant


def test_only_lines_that_are_compiled_change():
    assert lines_changed("sum.h", SOURCE, {}) == {6, 8, 14}
    assert lines_changed("sum.h", SOURCE, {"#ifdef __CUDACC__": True}) == {6, 8, 10, 14}
    assert lines_changed("sum.h", SOURCE, {"#ifdef __CUDACC__": False}) == {6, 8, 12, 14}


def test_in_python_only_the_kernel_string_changes():
    script = f'"""a < b"""\nSOURCE = """\n{SOURCE}"""\nsize = 2 * 3\n'
    assert lines_changed("sum.py", script, {}) == {8, 10, 16}
