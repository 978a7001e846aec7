"""The correctness gate, which every answer passes before its time counts."""

import itertools
import reprlib
import time
from collections.abc import Callable, Mapping
from hashlib import sha256

import numpy as np

from hetbench.devices.base import Array, Device
from hetbench.devices.memory.poison import POISONS, Poison, poison_unit, poisoned
from hetbench.plugin.problem import Problem
from hetbench.results.failures import Failure, Kind
from hetbench.support.dtypes import finfo, is_floating
from hetbench.support.errors import UnsupportedError
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import Accuracy, Answer, recording_accuracy, stopping_early
from hetbench.verification.outputs import Output, verify_rounding
from hetbench.verification.rounding import Setting, judging
from hetbench.verification.tolerance import estimate_accuracy, largest_error

JUNK = 0xF7  # a byte that, repeated, is no plausible answer of any type
QUICK_VERIFY_SECONDS = 0.25  # a slower `verify` is not called again to find its tolerance

Verify = Callable[[Answer, Answer], str | None]


class WrongAnswerError(Failure):
    """The variant ran, and its answer is not the reference's.

    `unwritten` counts the elements that equal the poison. A zero or a bool may do so by chance, so
    the reason has that count only if it `is_explained`.
    """

    def __init__(self, difference: str, unwritten: str, largest_error: float | None) -> None:
        super().__init__(Kind.WRONG_ANSWER, difference, largest_error)
        self.difference, self.unwritten, self.is_explained = difference, unwritten, False

    def as_unwritten(self) -> "WrongAnswerError":
        self.reason, self.is_explained = self.difference + self.unwritten, True
        return self


class ContractError(Failure):
    """The plugin broke the contract, such as by returning no arrays."""

    def __init__(self, reason: str) -> None:
        super().__init__(Kind.BROKEN_CONTRACT, reason)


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
        setting: Setting = Setting(),  # noqa: B008
        *,
        tests_verify: bool = True,
    ) -> None:
        self.expected = expected
        self.accuracy: Accuracy | None = None  # the worst of the accepted answers
        self._poisons = itertools.cycle(POISONS)
        self.poison: Poison = next(self._poisons)  # for the coming call
        self._tests_verify = tests_verify
        self._problem = problem
        self._verify = verify
        self._device = device
        self._setting = setting._replace(calibration=self._calibrate)
        self._load_calibration = setting.calibration
        self._calibration: Calibration | None = None
        self.accepted: Answer | None = None  # the first answer, in memory that only the gate has
        self._digests = self._input_digests()
        self.calls = 0
        if tests_verify and expected is not None and self._accepts_poison(expected):
            raise ContractError(
                "unverifiable, as verify accepts output that was never written; it must `return` "
                "the difference that it finds, and `bench check` tests that it does"
            )

    def accepts(self, answer: Answer) -> bool:
        """Whether `verify` passes a made-up answer. It need not cope with one, and may raise.

        It gets the variant's types and the tolerance that it has needed, so causes no calibration.
        """
        assert self.expected is not None
        setting = self._setting._replace(calibration=lambda: self._calibration)
        try:
            with np.errstate(all="ignore"), stopping_early(), judging(setting):
                types = {n: a.dtype for n, a in (self.accepted or answer).items()}
                copies = {name: array.astype(types[name]) for name, array in answer.items()}
                if self._verify(self.expected, copies) is None:
                    return True
                return bool(setting.varied) and self._is_excused(self.expected, copies, setting)
        except Exception:
            return False

    def check_answer(self, answer: object) -> None:
        """Verify a whole answer, then poison its arrays so that they cannot be returned again."""
        self.calls += 1
        arrays = _as_answer(answer)
        if self.expected is None:
            self.expected = {name: array.copy() for name, array in arrays.items()}
        is_repeat = self.accepted and self._have_same_bytes(self.accepted, arrays)
        candidate = self.accepted or self._snapshot(self.expected, arrays)
        start = time.monotonic()
        difference = None if is_repeat else self._difference(self.expected, arrays)
        if self.calls == 1 or difference is not None:
            self.check_input()
        if difference is not None:
            note, is_distinctive = self._unwritten_note(self.expected, arrays)
            error = WrongAnswerError(difference, note, largest_error(self.expected, arrays))
            if note and (is_distinctive or self.accepted):
                error.as_unwritten()
            if self.accepted:
                error.reason = f"right at first, but wrong on call {self.calls}: {error}"
            raise error
        if not (self.accepted or self.accuracy):
            is_quick = self._tests_verify and time.monotonic() - start < QUICK_VERIFY_SECONDS
            accepts = self.accepts if is_quick else None
            self.accuracy = estimate_accuracy(self.expected, candidate, accepts)
        self.accepted, self.poison = candidate, next(self._poisons)
        # This also keeps right answers out of memory that np.empty may hand out next.
        for array in arrays.values():
            self._overwrite(array)

    def check_input(self) -> None:
        """Raise if the problem's arrays or parameters have changed."""
        now = self._input_digests()
        if changed := [part for part, digest in self._digests.items() if now.get(part) != digest]:
            raise Failure(Kind.CHANGED_INPUT, f"changed its input: {', '.join(changed)}")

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

    def _overwrite(self, array: Array) -> None:
        if array.flags.writeable and array.flags.c_contiguous:
            unit = poison_unit(array.dtype, self.poison)
            self._device.map_pieces(
                lambda piece: piece.fill(unit), _bytes_of(array).view(unit.dtype)
            )
        elif array.flags.writeable:
            array[...] = poisoned((), array.dtype, self.poison)

    def _accepts_poison(self, expected: Answer) -> bool:
        filled = {name: poisoned(one.shape, one.dtype, JUNK) for name, one in expected.items()}
        is_right = all(np.array_equal(expected[name], array) for name, array in filled.items())
        return not is_right and self.accepts(filled)

    def _difference(self, expected: Answer, actual: Answer) -> str | None:
        if expected.keys() != actual.keys():
            return f"returned the arrays {sorted(actual)}; the reference returns {sorted(expected)}"
        with recording_accuracy() as recorded, judging(self._setting):
            difference = self._verify(expected, actual)
        if isinstance(difference, str) and self._setting.varied:
            return None if self._is_excused(expected, actual, self._setting) else difference
        self.accuracy = Accuracy.worst([self.accuracy, *recorded])
        if not isinstance(difference, str | None):
            raise ContractError(
                f"verify returned {difference!r}; it must return None or describe the difference"
            )
        return difference

    def _is_excused(self, expected: Answer, actual: Answer, setting: Setting) -> bool:
        """Whether rounding explains an answer to other values, for which no `atol` was chosen."""
        floats = {k: a for k, a in actual.items() if is_floating(a.dtype)}
        for name, array in floats.items():
            right = abs(expected[name])
            if right.max(initial=0, where=np.isfinite(right)) > float(finfo(array.dtype).max):
                raise UnsupportedError(f"the true {name} does not fit in {array.dtype}")
        assert setting.varied
        outputs = {name: Output(array.dtype) for name, array in floats.items()}
        with judging(setting._replace(precision=setting.precision or setting.varied.precision)):
            inputs = self._problem.arrays
            return not verify_rounding(expected, actual, inputs, outputs=outputs, equal_nan=True)

    def _calibrate(self) -> Calibration | None:
        self._calibration = self._calibration or self._load_calibration()
        return self._calibration

    def _unwritten_note(self, expected: Answer, actual: Answer) -> tuple[str, bool]:
        """A note that counts the elements equal to the poison, and whether chance is unlikely."""
        for name, array in actual.items() if actual.keys() == expected.keys() else ():
            is_poison = self._is_poison(array)
            if (expected[name].dtype, expected[name].shape) == (array.dtype, array.shape):
                is_poison &= ~self._is_poison(expected[name])
            if count := np.count_nonzero(is_poison):
                note = (
                    f" ({count:,} of {array.size:,} elements of {name!r} were left unwritten, or "
                    "were read before they were set: they equal what the memory was filled with)"
                )
                return note, array.itemsize > 1 and bool(poison_unit(array.dtype, self.poison))
        return "", False

    def _is_poison(self, array: Array) -> Array:
        raw, poison = f"V{array.itemsize}", poisoned((1,), array.dtype, self.poison)
        is_poison: Array = _bytes_of(array).view(raw) == poison.view(raw)
        return is_poison


def have_same_bytes(device: Device, one: Array, other: Array) -> bool:
    """Compare on all the device's threads."""
    return (
        (one.dtype, one.shape) == (other.dtype, other.shape)
        and type(other) is np.ndarray  # a masked array is more than its bytes
        and all(device.map_pieces(_are_equal, _bytes_of(one), _bytes_of(other)))
    )


def _are_equal(one: Array, other: Array) -> bool:
    """Compare two arrays of bytes, as whole words if possible, which is about twice as fast."""
    word = np.uint8 if len(one) % 8 else np.uint64
    return np.array_equal(one.view(word), other.view(word))


def _as_answer(answer: object) -> Answer:
    if not isinstance(answer, Mapping) or not answer:
        what = "an array" if isinstance(answer, np.ndarray) else reprlib.repr(answer)
        raise ContractError(f"run_kernel returned {what}, not a dict of NumPy arrays")
    for name, array in answer.items():
        if not (isinstance(name, str) and name.isprintable()):
            raise ContractError(f"run_kernel returned the key {name!r}; an array's name is text")
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise ContractError(
                f"run_kernel returned {name!r} as {type(array).__name__}, not as an array; it must "
                "be a NumPy array of numbers on the host, such as device.download gives, unless "
                "the variant declares `arrays`"
            )
    return answer


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
