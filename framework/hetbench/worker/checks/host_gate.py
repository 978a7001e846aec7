"""The gate for answers in host memory, which it compares on the device's threads."""

import reprlib
from collections.abc import Mapping
from hashlib import sha256

import numpy as np

from hetbench.devices.base import Array, Device
from hetbench.devices.memory.poison import poison_unit, poisoned
from hetbench.plugin.problem import Problem
from hetbench.results.failures import ContractError
from hetbench.support.dtypes import DType
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import Answer
from hetbench.verification.rounding import Setting
from hetbench.worker.checks.gate import JUNK, Gate, Verify


class HostGate(Gate):
    """For the reference itself, `expected` is None, and later answers must match its first."""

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
        super().__init__(verify, setting, tests_verify=tests_verify)
        self._problem, self._expected, self._device = problem, expected or {}, device
        self._load_calibration = setting.calibration
        self._digests = self._input_digests()
        self.test_verify()

    @property
    def problem(self) -> Problem:
        return self._problem

    @property
    def expected(self) -> Answer:
        return self._expected

    def check_answer(self, answer: object) -> None:
        """Then poison its arrays, so that they cannot be returned again.

        That also keeps right answers out of memory that np.empty may hand out next.
        """
        arrays = _as_answer(answer)
        self._expected = self._expected or {name: array.copy() for name, array in arrays.items()}
        super().check_answer(arrays)
        for array in arrays.values():
            self._overwrite(array)

    def _input_digests(self) -> Mapping[str, str]:
        def digest(array: Array) -> str:
            pieces = self._device.map_pieces(lambda piece: sha256(piece).digest(), _bytes_of(array))
            return repr((array.dtype, array.shape, pieces))

        return self._problem.part_digests(digest)

    def _record(self, answer: Answer) -> tuple[object, Answer]:
        is_exact = self._matches(self._expected, answer)
        copy = self._expected if is_exact else {k: array.copy() for k, array in answer.items()}
        return copy, copy

    def _matches(self, record: Answer, answer: Answer) -> bool:
        return record.keys() == answer.keys() and all(
            have_same_bytes(self._device, array, answer[name]) for name, array in record.items()
        )

    def _copy(self, array: Array, dtype: DType) -> Array:
        return array.astype(dtype)

    def _junk_like(self, array: Array) -> Array:
        return poisoned(array.shape, array.dtype, JUNK)

    def _count_poison(self, array: Array, right: Array | None) -> int:
        is_poison = self._is_poison(array)
        if right is not None:
            is_poison &= ~self._is_poison(right)
        return int(np.count_nonzero(is_poison))

    def _find_calibration(self) -> Calibration | None:
        return self._load_calibration()

    def _overwrite(self, array: Array) -> None:
        if array.flags.writeable and array.flags.c_contiguous:
            unit = poison_unit(array.dtype, self.poison)
            self._device.map_pieces(
                lambda piece: piece.fill(unit), _bytes_of(array).view(unit.dtype)
            )
        elif array.flags.writeable:
            array[...] = poisoned((), array.dtype, self.poison)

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
