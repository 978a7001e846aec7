"""The gate for answers that stay in an array library, on a GPU if there is one.

It keeps no copies, only fingerprints: of the inputs, of an accepted answer, and of the reference's
answer, which lies in the variant's process and within reach of its stray writes.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hetbench.devices.memory.poison import poisoned
from hetbench.plugin.loading import describe_exception
from hetbench.plugin.problem import Problem
from hetbench.results.failures import Failure, Kind
from hetbench.support.dtypes import DType
from hetbench.support.errors import UnsupportedError
from hetbench.verification.arrays import (
    Derived,
    bits_of,
    cast,
    count_of,
    dtype_of,
    is_out_of_memory,
    repeated,
)
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import Answer
from hetbench.verification.fingerprints import fingerprint
from hetbench.verification.rounding import Setting
from hetbench.verification.values import count_not_finite
from hetbench.worker.checks.gate import JUNK, Gate, Verify
from hetbench.worker.feeds.resident import ResidentFeed
from hetbench.worker.resident.least_scales import load_least_scales, save_least_scales
from hetbench.worker.resident.maker import COPIED_BYTES, Maker, bytes_of, fingerprints_of
from hetbench.worker.resident.recipe import Recipe

# A problem is freed while another is in use, unless this many like it would fit in free memory.
SPARE_PROBLEMS = 4


class ResidentGate(Gate):
    def __init__(
        self,
        maker: Maker,
        folder: Path,
        feed: ResidentFeed,
        verify: Verify,
        setting: Setting,
        *,
        tests_verify: bool,
        receipt: str | None,
    ) -> None:
        setting = setting._replace(least_scales=self._least_scales)
        super().__init__(verify, setting, tests_verify=tests_verify)
        self._maker = maker
        self._folder = folder
        self._recipe = Recipe.load(folder)
        self._feed = feed
        self._expected: Answer = {}
        self._held: list[tuple[Any, int]] = []  # the reference's arrays, with their fingerprints
        self._has_calibrated = False
        self._earlier_receipt = receipt

    @property
    def problem(self) -> Problem:
        self._digests = self._digests or self._input_digests()
        return self._feed.problem

    @property
    def expected(self) -> Answer:
        if not self._expected:
            self._expected = self._ask_reference()
            self._hold(self._expected.values())
            self._feed.note_reference(self._expected)
        return self._expected

    @property
    def receipt(self) -> str | None:
        return self._receipt_for(self._accepted) if self._accepted and self._digests else None

    def begin(self) -> None:
        """Make the problem. Its first answer comes before any code of the variant has run."""
        self._digests = self._digests or self._input_digests()
        is_first_use = not (self.calls or self._expected)
        if is_first_use and self.expected:  # which asks the reference
            self.test_verify()

    def release_if_large(self) -> None:
        if not self._feed.is_loaded:
            return
        size = bytes_of([*self._feed.problem.arrays.values(), *(array for array, _ in self._held)])
        if SPARE_PROBLEMS * size > self._maker.free_bytes():
            self.check_input()
            self._expected, self._calibration, self._held, self._digests = {}, None, [], {}
            self._feed.release()

    def check_input(self) -> None:
        if self._digests:
            super().check_input()
        self._check_held()

    def _difference(self, expected: Answer, actual: Answer) -> str | None:
        difference = super()._difference(expected, actual)
        if self.calls > 1:  # after the first, `check_input` follows anyway
            self._check_held()
        return difference

    def _is_known(self, record: object) -> bool:
        """Calibrating in each process would take longer than sampling does."""
        return self._receipt_for(record) == self._earlier_receipt

    def _receipt_for(self, record: object) -> str:
        return hashlib.sha256(repr((self._digests, record)).encode()).hexdigest()

    def _check_held(self) -> None:
        if any(fingerprint(array) != before for array, before in self._held):
            reason = "the reference's answer was overwritten; check the bounds of its indexes"
            raise Failure(Kind.STRAY_WRITE, f"{reason}, and that verify changes no array")

    def _hold(self, arrays: Any) -> None:
        known = {id(array) for array, _ in self._held}
        new = {id(own): own for own in arrays if hasattr(own, "shape") and id(own) not in known}
        self._held += [(array, fingerprint(array)) for array in new.values()]

    def _ask_reference(self) -> Answer:
        problem, variation = self.problem, self._recipe.variation
        self.check_input()  # or the reference would be blamed for what the variant did
        with self._blaming_reference():
            expected = self._maker.answer(problem)
            self.check_input()
        self._maker.home.release_memory()  # which may still hold parts of the right answer
        if variation and variation.kind != "nan" and (count := count_not_finite(expected)):
            plain = self._maker.make(self._recipe._replace(variation=None))
            if count > count_not_finite(self._maker.answer(plain)):
                raise UnsupportedError("the reference's answer to these values is not finite")
        return expected

    @contextlib.contextmanager
    def _blaming_reference(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._setting.is_reference or is_out_of_memory(error):
                raise
            raise Failure(Kind.EXCEPTION, describe_exception(error)).for_dependants() from None

    def _input_digests(self) -> Mapping[str, str]:
        return fingerprints_of(self._feed.inputs_now())

    def _record(self, answer: Answer) -> tuple[object, Answer]:
        return _fingerprints(answer), answer

    def _matches(self, record: Mapping[str, int], answer: Answer) -> bool:
        return record == _fingerprints(answer)

    def _has_room_for_copies(self) -> bool:
        return bytes_of(self.expected.values()) < COPIED_BYTES

    def _copy(self, array: Any, dtype: DType) -> Any:
        if dtype_of(array) == dtype and self._has_room_for_copies():
            return self._maker.home.copy(array)
        return cast(array, dtype=dtype)

    def _junk_like(self, array: Any) -> Any:
        return repeated(poisoned((1,), dtype_of(array), JUNK), array)

    def _count_poison(self, array: Any, right: Any) -> int:
        if dtype_of(array).itemsize > 8:
            return 0
        poison = poisoned((1,), dtype_of(array), self.poison)
        bits = int(poison.view(f"i{poison.itemsize}")[0])
        arrays = (array,) if right is None else (array, right)
        return count_of(Derived(_is_poison, *arrays, bits=bits))

    def _find_calibration(self) -> Calibration | None:
        self.check_input()  # the probes must start from the true inputs
        calibration = self._maker.calibrate(self.problem, self.expected)
        self._hold(array for scales in calibration.values() for array in scales)
        self._has_calibrated = True
        save_least_scales(self._folder, self._digests, calibration)
        return calibration

    def _least_scales(self, name: str) -> tuple[float, float]:
        return load_least_scales(self._folder, self._digests, name)

    def _needed_scales(self) -> Calibration | None:
        return self._calibrate() if self._has_calibrated else None


def _fingerprints(answer: Answer) -> dict[str, int]:
    return {name: fingerprint(array) for name, array in answer.items()}


def _is_poison(values: Any, right: Any = None, *, bits: int) -> Any:
    is_poison = bits_of(values) == bits
    return is_poison if right is None else is_poison & (bits_of(right) != bits)
