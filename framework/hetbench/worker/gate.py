"""The correctness gate, which every answer passes before its time counts."""

import itertools
import reprlib
from collections.abc import Callable, Mapping
from hashlib import sha256

import numpy as np

from hetbench.devices.base import Array, Device
from hetbench.plugin.problem import Answer, Problem
from hetbench.support.errors import HetbenchError

# The bytes that fill output memory before a call. Either one, repeated, reads as a huge integer or
# float. Calls alternate between them, so unwritten output fails even if one is the right answer.
POISONS = (0xF7, 0x7B)

Verify = Callable[[Answer, Answer], str | None]


class WrongAnswerError(HetbenchError):
    """The variant ran, and its answer is not the reference's."""


class ContractError(HetbenchError):
    """The plugin broke the contract, such as by changing its input or returning no arrays."""


class Gate:
    """Checks each answer of one variant against the reference's, which is `expected`.

    For the reference itself, `expected` is None, and later answers must match its first.

    `verify` can be far slower than a kernel. So an answer with exactly the bytes of one that it has
    accepted passes without it, by a comparison on the `device`'s threads.
    """

    def __init__(
        self,
        problem: Problem,
        expected: Answer | None,
        verify: Verify,
        device: Device,
        *,
        tests_verify: bool = True,
    ) -> None:
        self.expected = expected
        self.poison = POISONS[0]
        self._problem = problem
        self._verify = verify
        self._device = device
        self._accepted: Answer | None = None  # the first answer, in memory that only the gate has
        self._digests = self._input_digests()
        self._poisons = itertools.cycle(POISONS)
        self.calls = 0
        if tests_verify and expected is not None and self._accepts_poison(expected):
            raise ContractError(
                "unverifiable, as verify accepts output that was never written; it must `return` "
                "the difference that it finds, and `bench check` tests that it does"
            )

    def next_poison(self) -> int:
        self.poison = next(self._poisons)
        return self.poison

    def check_answer(self, answer: object) -> None:
        """Verify a whole answer, then poison its arrays so that they cannot be returned again."""
        self.calls += 1
        arrays = _as_answer(answer)
        if self.expected is None:
            self.expected = {name: array.copy() for name, array in arrays.items()}
        is_repeat = self._accepted and self._have_same_bytes(self._accepted, arrays)
        candidate = self._accepted or self._snapshot(self.expected, arrays)
        difference = None if is_repeat else self._difference(self.expected, arrays)
        if self.calls == 1 or difference is not None:
            self.check_input()
        if difference is not None:
            when = "" if self.calls == 1 else f"right at first, but wrong on call {self.calls}: "
            raise WrongAnswerError(when + difference + self._unwritten_note(self.expected, arrays))
        self._accepted = candidate
        # This also keeps right answers out of memory that np.empty may hand out next.
        for array in arrays.values():
            if array.flags.writeable and array.flags.c_contiguous:
                self._device.map_pieces(lambda piece: piece.fill(self.poison), _bytes_of(array))
            elif array.flags.writeable:
                array[...] = _poison_value(array, self.poison)

    def check_input(self) -> None:
        """Raise if the problem's arrays or parameters have changed."""
        now = self._input_digests()
        if changed := [part for part, digest in self._digests.items() if now.get(part) != digest]:
            raise ContractError(f"changed its input: {', '.join(changed)}")

    def _input_digests(self) -> Mapping[str, str]:
        def digest(array: Array) -> str:
            pieces = self._device.map_pieces(lambda piece: sha256(piece).digest(), _bytes_of(array))
            return repr((array.dtype, array.shape, pieces))

        return self._problem.part_digests(digest)

    def _snapshot(self, expected: Answer, arrays: Answer) -> Answer:
        """A copy of an answer, taken before `verify` can change it in place."""
        is_exact = self._have_same_bytes(expected, arrays)
        return expected if is_exact else {name: array.copy() for name, array in arrays.items()}

    def _have_same_bytes(self, one: Answer, other: Answer) -> bool:
        return one.keys() == other.keys() and all(
            have_same_bytes(self._device, array, other[name]) for name, array in one.items()
        )

    def _accepts_poison(self, expected: Answer) -> bool:
        poisoned = {
            name: np.full_like(array, _poison_value(array, self.poison))
            for name, array in expected.items()
        }
        if all(np.array_equal(expected[name], array) for name, array in poisoned.items()):
            return False
        try:
            return self._verify(expected, poisoned) is None
        except Exception:  # `verify` may cope with real answers and not with poison
            return False

    def _difference(self, expected: Answer, actual: Answer) -> str | None:
        if expected.keys() != actual.keys():
            return f"returned the arrays {sorted(actual)}; the reference returns {sorted(expected)}"
        difference = self._verify(expected, actual)
        if not isinstance(difference, str | None):
            raise ContractError(
                f"verify returned {difference!r}; it must return None or describe the difference"
            )
        return difference

    def _unwritten_note(self, expected: Answer, actual: Answer) -> str:
        for name, array in actual.items() if actual.keys() == expected.keys() else ():
            poison = _poison_value(array, self.poison)
            count = np.count_nonzero(array == poison)
            if expected[name].dtype == array.dtype:
                count -= np.count_nonzero(expected[name] == poison)
            if count > 0:
                return f" ({count:,} of {array.size:,} elements of {name!r} were left unwritten)"
        return ""


def have_same_bytes(device: Device, one: Array, other: Array) -> bool:
    """Compare on all the device's threads."""
    return (
        (one.dtype, one.shape) == (other.dtype, other.shape)
        and type(other) is np.ndarray  # a masked array is more than its bytes
        and all(device.map_pieces(_are_equal, _bytes_of(one), _bytes_of(other)))
    )


def _are_equal(one: Array, other: Array) -> bool:
    """For bytes. Whole words compare about twice as fast."""
    word = np.uint8 if len(one) % 8 else np.uint64
    return np.array_equal(one.view(word), other.view(word))


def _as_answer(answer: object) -> Answer:
    if not isinstance(answer, Mapping) or not answer:
        what = "an array" if isinstance(answer, np.ndarray) else reprlib.repr(answer)
        raise ContractError(f"run_kernel returned {what}, not a dict of NumPy arrays")
    for name, array in answer.items():
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise ContractError(
                f"run_kernel returned {name!r} as {type(array).__name__}, not as an array; it must "
                "be a NumPy array of numbers on the host, such as device.download gives, unless "
                "the variant declares `arrays`"
            )
    return answer


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _poison_value(like: Array, poison: int) -> Array:
    return np.full(like.itemsize, poison, np.uint8).view(like.dtype).reshape(())
