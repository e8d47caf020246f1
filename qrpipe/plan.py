"""What is left to compute, and how to cut it into tasks.

Workers ask for work one batch at a time. Batches are sized by measured cost and shrink towards the
end, so that the workers finish together. A group is the blocks that share their first label, such
as a model: they share compiled code, so a worker stays with a group while it can.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from qrpipe.job import Job, Label, Labels, Layout, Status
from qrpipe.store.blocks import Block
from qrpipe.store.header import Header

ATTEMPTS = 3
HOPELESS_BLOCKS = 4
"""A row is given up when this many of its blocks have failed for good and none has finished."""
SHORTEST_TASK, USUAL_TASK, LONGEST_TASK = 1.0, 20.0, 300.0
"""Seconds. Prefect spends about 0.2 s on each task. Tasks exceed the usual length only to
spare the flow and the Prefect server."""
COMPILATION = 3.0
"""Roughly the seconds that a worker loses by joining a group."""
TASKS_PER_SECOND = 2
TASKS_PER_RUN = 1000


def rows(layout: Layout, header: Header) -> Iterator[tuple[Labels, tuple[int, ...]]]:
    """Each combination of the layout's labels, with its position in the store."""
    positions = [
        [(label, header.axes[axis].index(label)) for label in labels]
        for axis, labels in layout.axes.items()
    ]
    for combination in itertools.product(*positions):
        labels, row = zip(*combination, strict=True)
        yield dict(zip(layout.axes, labels, strict=True)), row


def missing_blocks(layout: Layout, header: Header, status: np.ndarray) -> list[Block]:
    blocks = []
    size = header.block_size
    for labels, row in rows(layout, header):
        missing = status[row][: layout.seeds] == Status.MISSING
        starts = np.arange(0, layout.seeds, size)
        counts = np.add.reduceat(missing, starts, dtype=int)
        for start, count in zip(starts.tolist(), counts.tolist(), strict=True):
            if count:
                stop = min(start + size, layout.seeds)
                blocks.append(Block(labels, row, range(stop - count, stop)))
    return blocks


def cells(blocks: Iterable[Block]) -> int:
    return sum(len(block.seeds) for block in blocks)


@dataclass
class _Pace:
    """Measured over guessed time, which leans on the guess until a second has been seen."""

    memory: float
    """How much of the earlier tasks' weight is left after each new one."""
    measured: float = 0.5
    guessed: float = 0.5

    def add(self, measured: float, guessed: float) -> None:
        self.measured = self.memory * self.measured + measured
        self.guessed = self.memory * self.guessed + guessed

    @property
    def ratio(self) -> float:
        return self.measured / self.guessed


@dataclass
class _Group:
    waiting: deque[Block] = field(default_factory=deque)
    guessed: float = 0.0
    """The job's guess of the seconds in the waiting blocks."""
    done_guess: float = 0.0
    total_guess: float = 0.0
    workers: set[Hashable] = field(default_factory=set)
    """Those that have compiled its code."""
    overall: _Pace = field(default_factory=lambda: _Pace(memory=1.0))
    recent: _Pace = field(default_factory=lambda: _Pace(memory=0.2))
    """It sizes the tasks, since one row may cost twenty times as much as the next."""

    @property
    def seconds(self) -> float:
        return self.guessed * self.recent.ratio if self.waiting else 0.0


class Plan:
    """Hands out batches of blocks, and takes back what became of them."""

    def __init__(self, job: Job, blocks: Sequence[Block]) -> None:
        self.job = job
        self.failures: list[tuple[Block, str]] = []
        """Blocks that were given up, each with the cause."""
        self._groups: dict[Label, _Group] = {}
        self._cell_cost: dict[tuple[int, ...], float] = {}
        self._retries: deque[Block] = deque()
        self._strikes: Counter[tuple[tuple[int, ...], range]] = Counter()
        self._failed_in_row: Counter[tuple[int, ...]] = Counter()
        self._working_rows: set[tuple[int, ...]] = set()
        self._running: dict[Hashable, Sequence[Block]] = {}
        self._give_back(blocks)
        self._total_seconds = self._waiting_seconds()
        for group in self._groups.values():
            group.total_guess = self._guess(group.waiting)
        self.cells_done, self.cells_total = 0, cells(blocks)
        self.blocks_total = len(blocks)

    @property
    def has_waiting(self) -> bool:
        return bool(self._retries) or any(group.waiting for group in self._groups.values())

    @property
    def is_finished(self) -> bool:
        return not (self._running or self.has_waiting)

    @property
    def fraction_done(self) -> float:
        """By cost rather than by count, so that it moves evenly with time."""
        groups = self._groups.values()
        done = sum(group.done_guess * group.overall.ratio for group in groups)
        total = sum(group.total_guess * group.overall.ratio for group in groups)
        return min(done / total, 1.0) if total else 1.0

    def useful_workers(self) -> int:
        """How many workers the rest could keep busy for a task of the usual length."""
        blocks = sum(len(group.waiting) for group in self._groups.values())
        tasks = min(blocks, math.ceil(self._waiting_seconds() / USUAL_TASK))
        return len(self._running) + len(self._retries) + tasks

    def preview(self, worker: Hashable) -> Labels | None:
        """The labels that this worker will start on, for it to compile ahead."""
        group = self._group_for(worker)
        return group.waiting[0].labels if group else None

    def take(self, worker: Hashable, workers: int) -> list[Block]:
        """The next batch for one of ``workers`` workers. It may be empty."""
        if self._retries:
            batch = [self._retries.popleft()]
        elif group := self._group_for(worker):
            batch = []
            allowance = self._task_seconds(workers) / group.recent.ratio
            while group.waiting and (not batch or self._guess([group.waiting[0]]) <= allowance):
                batch.append(group.waiting.popleft())
                allowance -= self._guess(batch[-1:])
            group.guessed -= self._guess(batch)
        else:
            return []
        self._running[worker] = batch
        return batch

    def time_limit(self, workers: int) -> float:
        """Seconds after which the next batch hands back its rest, in case the guess is too low."""
        return 1.5 * self._task_seconds(workers) + 2 * COMPILATION

    def settle(
        self, worker: Hashable, saved: int, seconds: float | None = None, cause: str | None = None
    ) -> None:
        """The worker saved its batch's first blocks. With a cause, the block after them failed."""
        batch = self._running.pop(worker)
        done, rest = batch[:saved], batch[saved:]
        self._working_rows.update(block.row for block in done)
        self.cells_done += cells(done)
        group = self._group_of(batch[0])
        group.done_guess += self._guess(done)
        if done and seconds is not None:
            for pace in (group.overall, group.recent):
                pace.add(seconds, self._guess(done))
        failed = rest[:1] if cause else []
        self._give_back(rest[len(failed) :])
        for block in failed:
            self._strike(block, str(cause))

    def _strike(self, block: Block, cause: str) -> None:
        self._strikes[block.row, block.seeds] += 1
        if self._strikes[block.row, block.seeds] < ATTEMPTS:
            self._retries.append(block)
            return
        self.failures.append((block, cause))
        self._failed_in_row[block.row] += 1
        if self._failed_in_row[block.row] >= HOPELESS_BLOCKS and (
            block.row not in self._working_rows
        ):
            group = self._group_of(block)
            group.waiting = deque(other for other in group.waiting if other.row != block.row)
            group.guessed = self._guess(group.waiting)

    def _give_back(self, blocks: Sequence[Block]) -> None:
        for block in reversed(blocks):
            group = self._group_of(block)
            group.waiting.appendleft(block)
            group.guessed += self._guess([block])

    def _group_of(self, block: Block) -> _Group:
        label = next(iter(block.labels.values()))
        if label not in self._groups:
            self._groups[label] = _Group()
        return self._groups[label]

    def _group_for(self, worker: Hashable) -> _Group | None:
        """A group that the worker knows, or else the one with the most work for each worker."""
        group = max(
            (group for group in self._groups.values() if self._worth_joining(group, worker)),
            key=lambda group: (
                worker in group.workers,
                not group.workers,
                group.seconds / (len(group.workers) + 1),
            ),
            default=None,
        )
        if group:
            group.workers.add(worker)
        return group

    def _worth_joining(self, group: _Group, worker: Hashable) -> bool:
        return bool(group.waiting) and (
            worker in group.workers
            or group.seconds > COMPILATION
            or not any(self._group_of(batch[0]) is group for batch in self._running.values())
        )

    def _guess(self, blocks: Iterable[Block]) -> float:
        total = 0.0
        for block in blocks:
            if block.row not in self._cell_cost:
                self._cell_cost[block.row] = max(self.job.cost(block.labels), 1e-7)
            total += self._cell_cost[block.row] * len(block.seeds)
        return total

    def _waiting_seconds(self) -> float:
        return sum(group.seconds for group in self._groups.values())

    def _task_seconds(self, workers: int) -> float:
        sparing = max(workers / TASKS_PER_SECOND, self._total_seconds / TASKS_PER_RUN)
        sparing = min(sparing, LONGEST_TASK)
        shrinking = max(self._waiting_seconds() / (2 * workers), sparing / 10, SHORTEST_TASK)
        return min(max(USUAL_TASK, sparing), shrinking)
