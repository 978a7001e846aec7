"""The correctness gate, which every answer passes before its time counts.

`host_gate` completes it for NumPy's arrays, and `resident_gate` for those of a library.
"""

import itertools
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hetbench.devices.memory.poison import POISONS, Poison, poison_unit
from hetbench.plugin.problem import Problem
from hetbench.results.failures import ContractError, Failure, Kind
from hetbench.support.dtypes import DType, finfo, is_floating
from hetbench.support.errors import UnsupportedError
from hetbench.verification.arrays import (
    dtype_of,
    is_out_of_memory,
    largest_magnitude,
    size_of,
)
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import (
    Accuracy,
    Answer,
    mapping_errors,
    recording_accuracy,
    stopping_early,
)
from hetbench.verification.fingerprints import are_identical
from hetbench.verification.outputs import Output, verify_rounding
from hetbench.verification.places import ErrorMap
from hetbench.verification.rounding import Precision, Setting, judging
from hetbench.verification.tolerance import estimate_accuracy, largest_error, precision_shown

JUNK = 0xF7  # a byte that, repeated, is no plausible answer of any type
QUICK_VERIFY_SECONDS = 0.25  # a slower `verify` is not called again to find its tolerance

Verify = Callable[[Answer, Answer], str | None]


class WrongAnswerError(Failure):
    """The variant ran, and its answer is not the reference's.

    `unwritten` counts the elements that equal the poison. A zero or a bool may do so by chance, so
    the reason has that count only if it `is_explained`.
    """

    def __init__(
        self,
        difference: str,
        unwritten: str,
        largest_error: float | None,
        error_map: ErrorMap | None,
    ) -> None:
        super().__init__(Kind.WRONG_ANSWER, difference, largest_error, error_map)
        self.difference, self.unwritten, self.is_explained = difference, unwritten, False

    def as_unwritten(self) -> "WrongAnswerError":
        self.reason, self.is_explained = self.difference + self.unwritten, True
        return self


class Gate(ABC):
    """Checks each answer of one variant against the reference's.

    `verify` can be far slower than a kernel. So an answer with exactly the bits of one that it has
    accepted passes without it. With `tests_verify`, `verify` must also refuse a wrong answer.
    """

    def __init__(self, verify: Verify, setting: Setting, *, tests_verify: bool) -> None:
        self.calls = 0
        self.accuracy: Accuracy | None = None  # the worst of the accepted answers
        self.precision: Precision | None = None  # a lower one, that the first answer suggests
        self._poisons = itertools.cycle(POISONS)
        self.poison: Poison = next(self._poisons)  # for the coming call
        self.verify, self._tests_verify = verify, tests_verify
        self._setting = setting._replace(calibration=self._calibrate, numbers=self._whole_numbers)
        self._calibration: Calibration | None = None
        self._digests: Mapping[str, str] = {}  # of the inputs, before any call
        self._accepted: object = None  # the `_record` of the first answer
        self._types: dict[str, DType] = {}  # of that answer's arrays

    @property
    @abstractmethod
    def problem(self) -> Problem: ...

    @property
    @abstractmethod
    def expected(self) -> Answer:
        """The reference's answer. It is empty until the reference itself has given its first."""

    @property
    def output_names(self) -> list[str] | None:
        return list(self._types or self.expected) or None

    def accepts(self, answer: Answer) -> bool:
        """Whether `verify` passes a made-up answer. It need not cope with one, and may raise.

        It gets the variant's types and the tolerance that it has needed.
        """
        expected, setting = self.expected, self._setting._replace(calibration=self._needed_scales)
        try:
            with np.errstate(all="ignore"), stopping_early(), judging(setting):
                types = self._types or {name: dtype_of(array) for name, array in answer.items()}
                copies = {name: self._copy(array, types[name]) for name, array in answer.items()}
                if self.verify(expected, copies) is None:
                    return True
                return bool(setting.varied) and self._is_excused(expected, copies, setting)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return False

    def check_answer(self, answer: Answer) -> None:
        """Verify a whole answer, and choose the next poison."""
        self.calls += 1
        is_repeat = self._accepted and self._matches(self._accepted, answer)
        if not is_repeat:
            self._check_new(answer)
        self.poison = next(self._poisons)

    def check_input(self) -> None:
        """Raise if the problem's arrays or parameters have changed."""
        now = self._input_digests()
        if changed := [part for part, digest in self._digests.items() if now.get(part) != digest]:
            advice = "if it works in place, name the array in writes="
            raise Failure(Kind.CHANGED_INPUT, f"changed its input: {', '.join(changed)}; {advice}")

    def test_verify(self) -> None:
        if not (self._tests_verify and self.expected):
            return
        junk = {name: self._junk_like(array) for name, array in self.expected.items()}
        is_right = all(are_identical(self.expected[name], array) for name, array in junk.items())
        if not is_right and self.accepts(junk):
            raise ContractError(
                "unverifiable, as verify accepts output that was never written; it must `return` "
                "the difference that it finds, and `bench check` tests that it does"
            )

    def _check_new(self, answer: Answer) -> None:
        expected = self.expected
        record, unchanged = self._record(answer) if not self._accepted else (None, answer)
        start = time.monotonic()
        is_known = bool(record) and self._is_known(record)
        with mapping_errors() as map_behind:
            difference = None if is_known else self._difference(expected, answer)
        is_quick = time.monotonic() - start < QUICK_VERIFY_SECONDS
        if self.calls == 1 or difference is not None:
            self.check_input()
        if difference is not None:
            note, is_distinctive = self._unwritten_note(expected, answer)
            largest = largest_error(expected, answer)
            error = WrongAnswerError(difference, note, largest, map_behind(difference))
            if note and (is_distinctive or self._accepted):
                error.as_unwritten()
            if self._accepted:
                error.reason = f"right at first, but wrong on call {self.calls}: {error}"
            raise error
        if not self._accepted:
            if not (self.accuracy or is_known):
                is_cheap = self._tests_verify and is_quick and self._has_room_for_copies()
                accepts = self.accepts if is_cheap else None
                self.accuracy = estimate_accuracy(expected, unchanged, accepts)
            if self._tests_verify:
                self.precision = precision_shown(expected, unchanged, self.problem.arrays)
            self._accepted = record
            self._types = {name: dtype_of(array) for name, array in unchanged.items()}

    def _difference(self, expected: Answer, actual: Answer) -> str | None:
        if expected.keys() != actual.keys():
            return f"returned the arrays {sorted(actual)}; the reference returns {sorted(expected)}"
        with recording_accuracy() as recorded, judging(self._setting):
            difference = self.verify(expected, actual)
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
        types = {k: dtype_of(array) for k, array in actual.items() if is_floating(dtype_of(array))}
        for name, dtype in types.items():
            if largest_magnitude(expected[name]) > float(finfo(dtype).max):
                raise UnsupportedError(f"the true {name} does not fit in {dtype}")
        assert setting.varied
        outputs = {name: Output(dtype) for name, dtype in types.items()}
        with judging(setting._replace(precision=setting.precision or setting.varied.precision)):
            inputs = self.problem.arrays
            return not verify_rounding(expected, actual, inputs, outputs=outputs, equal_nan=True)

    def _calibrate(self) -> Calibration | None:
        self._calibration = self._calibration or self._find_calibration()
        return self._calibration

    def _whole_numbers(self) -> list[int]:
        """Those among the problem's JSON values, at any depth."""
        numbers: list[int] = []
        text = json.dumps(
            [dict(self.problem.params), dict(self.problem.info)], skipkeys=True, default=str
        )
        json.loads(text, parse_int=lambda digits: numbers.append(int(digits)))
        return numbers

    def _needed_scales(self) -> Calibration | None:
        return self._calibration

    def _unwritten_note(self, expected: Answer, actual: Answer) -> tuple[str, bool]:
        """A note that counts the elements equal to the poison, and whether chance is unlikely."""
        for name, array in actual.items() if actual.keys() == expected.keys() else ():
            dtype, right = dtype_of(array), expected[name]
            is_alike = (dtype_of(right), right.shape) == (dtype, array.shape)
            if count := self._count_poison(array, right if is_alike else None):
                note = (
                    f" ({count:,} of {size_of(array):,} elements of {name!r} were left unwritten, "
                    "or were read before they were set: they equal what the memory was filled with)"
                )
                return note, dtype.itemsize > 1 and bool(poison_unit(dtype, self.poison))
        return "", False

    @property
    def receipt(self) -> str | None:
        """A digest of the inputs and the accepted answer, by which another process can know it."""
        return None

    def _is_known(self, record: object) -> bool:
        return False

    def _has_room_for_copies(self) -> bool:
        return True

    @abstractmethod
    def _input_digests(self) -> Mapping[str, str]: ...

    @abstractmethod
    def _record(self, answer: Answer) -> tuple[object, Answer]:
        """What `_matches` knows the answer by, and the answer as `verify` cannot change it."""

    @abstractmethod
    def _matches(self, record: Any, answer: Answer) -> bool: ...

    @abstractmethod
    def _copy(self, array: Any, dtype: DType) -> Any: ...

    @abstractmethod
    def _junk_like(self, array: Any) -> Any: ...

    @abstractmethod
    def _count_poison(self, array: Any, right: Any) -> int:
        """The elements that equal the poison, where those of `right`, if it is given, do not."""

    @abstractmethod
    def _find_calibration(self) -> Calibration | None: ...
