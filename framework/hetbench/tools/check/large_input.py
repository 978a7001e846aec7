"""Finds a size at which an input has over 2^31 elements, where a 32-bit offset overflows."""

import contextlib
import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from hetbench.devices.info import DeviceInfo
from hetbench.results.failures import Failure
from hetbench.session.prepared import PreparedWorkload
from hetbench.session.session import Session
from hetbench.support.errors import HetbenchError
from hetbench.worker.resident.recipe import Outline

LIMIT = 1 << 31
MARGIN = 1.01  # so that whole rows and tiles start past the limit
COPIES = 3  # of the inputs' size: they, the reference's answer and the variant's
LARGE_SECONDS = 120.0  # for the reference, and for each variant


class _Growth(NamedTuple):
    total_bytes: float  # of the inputs, as estimated
    name: str
    value: Any


class LargeInput:
    """It is prepared when first needed. If there is none, `obstacle` says why."""

    def __init__(
        self,
        session: Session,
        base: PreparedWorkload,
        pinned: Collection[str],
        files: contextlib.ExitStack,
    ) -> None:
        self.obstacle = ""
        self._session, self._base, self._pinned, self._files = session, base, pinned, files
        self._prepared: PreparedWorkload | None = None

    @property
    def applies(self) -> bool:
        """Whether the inputs and the reference are on a GPU, and the inputs are below the limit."""
        reference = self._base.inputs.reference
        is_fast = reference.home and _is_quick_enough(reference.device)
        return bool(is_fast) and 0 < _largest(self._base.outline) <= LIMIT

    def prepared(self) -> PreparedWorkload | None:
        if not (self._prepared or self.obstacle):
            try:
                self._prepared = self._find()
            except HetbenchError as error:
                self.obstacle = str(error)
        return self._prepared

    def _find(self) -> PreparedWorkload:
        workload, device = self._base.workload, self._base.inputs.reference.device
        values = {**workload.optional, **workload.params}
        growths = (self._growth(k, value) for k, value in values.items() if k not in self._pinned)
        # Among equals the first is taken. It is usually the batch, with which time grows least.
        best = min(filter(None, growths), key=_rough_size, default=None)
        if not best:
            raise HetbenchError("no parameter can make an input that large")
        if COPIES * best.total_bytes > device.memory_bytes:
            raise HetbenchError(
                f"with {best.name}={best.value}, the inputs take about {best.total_bytes:,.0f} "
                f"bytes, and {device.name} has {device.memory_bytes:,}"
            )
        prepared = self._prepare(best.name, best.value)
        if _largest(prepared.outline) <= LIMIT:
            raise HetbenchError(f"with {best.name}={best.value}, the inputs stay smaller")
        try:
            prepared.inputs.ensure_answer(self._session.pool, prepared.inputs.folder, LARGE_SECONDS)
        except Failure as failure:
            raise failure.after(f"the reference fails with {best.name}={best.value}") from None
        return prepared

    def _growth(self, name: str, value: Any) -> _Growth | None:
        """Double the parameter, and extrapolate from how the inputs grow."""
        base, parameter = self._base.outline, self._base.plugin.description.parameter(name)
        if parameter.choices or not _is_size(value):
            return None
        try:
            doubled = self._prepare(name, _times(value, 2)).outline
            if (power := math.log2(_largest(doubled) / _largest(base))) <= 0:
                return None
            factor = math.ceil((MARGIN * LIMIT / _largest(base)) ** (1 / power))
            grown = parameter.parse(_times(value, factor))
        except HetbenchError:
            return None
        fixed = base.nbytes - (doubled.nbytes - base.nbytes) / (2**power - 1)
        return _Growth(fixed + (base.nbytes - fixed) * factor**power, name, grown)

    def _prepare(self, name: str, value: Any) -> PreparedWorkload:
        base = self._base
        workload = replace(base.workload, params={**base.workload.params, name: value})
        return self._files.enter_context(self._session.prepare(base.plugin, workload, 1)).prepared


def _rough_size(growth: _Growth) -> float:
    """To the nearest 100 MB, so that estimates which nearly agree count as equal."""
    return round(growth.total_bytes, -8)


def _is_quick_enough(device: DeviceInfo) -> bool:
    return device.is_gpu


def _is_size(value: object) -> bool:
    """Whether it is a positive whole number, or a shape."""
    first = value[0] if isinstance(value, tuple) and value else value
    return type(first) is int and first > 0


def _times(value: Any, factor: int) -> Any:
    return (value[0] * factor, *value[1:]) if isinstance(value, tuple) else value * factor


def _largest(outline: Outline) -> int:
    return max((math.prod(shape) for shape, _ in outline.shapes.values()), default=0)
