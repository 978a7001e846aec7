"""Chooses which configuration to try next, from the times so far."""

import itertools
import math
import random
from collections import deque
from collections.abc import Iterable, Iterator

from hetbench.tools.tune.model import Model
from hetbench.tools.tune.space import Point, Space

RANDOM_TRIALS = 16  # before the model is used
BATCH = 4  # configurations that are chosen for each fit of the model
# The model ranks a pool of random configurations, of which each fit replaces a few.
POOL, RENEWED = 2048, 128
# It also ranks the neighbours of the fastest few, which differ from those in one option or in two.
LEADERS, NEAR_VALUES, DOUBLE_CHANGES = 5, 16, 40
LOOKS = 24  # combinations on which `valid` is called, at most, for each place in the pool
MAX_MISSES = 1_000_000  # invalid combinations in a row, after which the search gives up
MAX_MODELLED = 300  # trials, as a fit's time grows with their cube


class Chooser:
    """An iterator over a space's valid points, each once. Tell it their times as they come.

    The points in `first` come first. If the search `is_exhaustive`, the order does not matter, and
    no model is fitted.
    """

    def __init__(
        self, space: Space, seed: int, first: Iterable[Point] = (), *, is_exhaustive: bool = False
    ) -> None:
        import threadpoolctl  # here, as asv's environments do not have it

        self._space, self._rng = space, random.Random(seed)
        self._model = None if is_exhaustive else Model(space)
        self._times: dict[Point, float] = {}
        self._pending: dict[Point, None] = {}
        self._queue = deque(first)
        self._shuffled, self._has_dropped = self._rounds(), False
        self._pool: deque[Point] = deque(maxlen=POOL)
        self._blas = threadpoolctl.ThreadpoolController()

    def __iter__(self) -> Iterator[Point]:
        return self

    def __next__(self) -> Point:
        while self._queue or self._refill():
            if self._is_new(point := self._queue.popleft()):
                self._pending[point] = None
                return point
        raise StopIteration

    def tell(self, point: Point, seconds: float | None) -> None:
        """Note a point's time, or with None that it failed or was wrong."""
        self._pending.pop(point, None)
        self._times[point] = seconds or math.inf

    def _refill(self) -> bool:
        has_verified = min(self._times.values(), default=math.inf) < math.inf
        has_enough = len(self._times) + len(self._pending) >= RANDOM_TRIALS
        if self._model and has_verified and has_enough and len(self._times) >= RANDOM_TRIALS // 2:
            self._queue.extend(self._promising(self._model))
        if not self._queue:
            self._queue.extend(self._draw(1, MAX_MISSES))
        return bool(self._queue)

    def _promising(self, model: Model) -> list[Point]:
        ranked = sorted(self._times, key=self._times.__getitem__)
        count = RENEWED if self._pool else POOL
        drawn = self._draw(count, LOOKS * count)
        self._has_dropped |= len(self._pool) + len(drawn) > POOL
        self._pool.extend(drawn)
        near = (point for leader in ranked[:LEADERS] for point in self._neighbours(leader))
        valid = filter(self._space.is_valid, filter(self._is_new, dict.fromkeys(near)))
        candidates = list(dict.fromkeys([*valid, *filter(self._is_new, self._pool)]))
        if len(ranked) > MAX_MODELLED:
            half = MAX_MODELLED // 2
            ranked = [*ranked[:half], *self._rng.sample(ranked[half:], half)]
        times, pending = [self._times[point] for point in ranked], list(self._pending)
        # Further threads gain nothing at this size, and would still spin while a trial is timed.
        with self._blas.limit(limits=1):
            return model.choose(ranked, times, pending, candidates, BATCH) if candidates else []

    def _draw(self, count: int, looks: int) -> list[Point]:
        """Up to `count` untried valid points, from the next `looks` random combinations."""
        new = filter(self._is_new, itertools.islice(self._shuffled, looks))
        return list(itertools.islice(filter(self._space.is_valid, new), count))

    def _rounds(self) -> Iterator[Point]:
        """The space in a random order; and again if the pool has had to drop untried points."""
        yield from self._space.shuffled(self._rng)
        while self._has_dropped:
            self._has_dropped = False
            yield from self._space.shuffled(self._rng)

    def _neighbours(self, point: Point) -> Iterator[Point]:
        changes = [
            (column, index)
            for column, size in enumerate(self._space.sizes)
            for index in self._near_indexes(point[column], size)
        ]
        pairs = (self._rng.choices(changes, k=2) for _ in range(DOUBLE_CHANGES))
        for changed in map(dict, [*([change] for change in changes), *pairs]):
            yield tuple(changed.get(column, index) for column, index in enumerate(point))

    def _near_indexes(self, index: int, size: int) -> list[int]:
        """All of a short axis. Of a long one, some at every scale of distance."""
        if size <= 2 * NEAR_VALUES:
            return [other for other in range(size) if other != index]
        steps = (round(size ** self._rng.random()) for _ in range(NEAR_VALUES // 2))
        others = (index + sign * step for step in [1, *steps] for sign in (-1, 1))
        return [other for other in others if 0 <= other < size]

    def _is_new(self, point: Point) -> bool:
        return point not in self._times and point not in self._pending
