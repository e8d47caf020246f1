import heapq
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pipeline.toy import Toy

from qrpipe.plan import (
    ATTEMPTS,
    HOPELESS_BLOCKS,
    LONGEST_TASK,
    USUAL_TASK,
    Plan,
    cells,
    missing_blocks,
)
from qrpipe.store.header import grow


@dataclass(frozen=True)
class Priced(Toy):
    price: float = 0.02

    def cost(self, labels):
        return self.price


def plan_for(job):
    header = grow(None, job.layout, "nowhere")
    return Plan(job, missing_blocks(job.layout, header, np.zeros(header.shape, "i1")))


def simulate(plan, workers, cell_seconds):
    """Every batch, as its worker, its blocks and the time at which it ends.

    ``cell_seconds`` is a number, or a function of a block's labels.
    """
    price = cell_seconds if callable(cell_seconds) else lambda _: cell_seconds
    now, idle, running, batches = 0.0, list(range(workers)), [], []
    while not plan.is_finished:
        for worker in list(idle):
            limit = plan.time_limit(workers)
            if batch := plan.take(worker, workers):
                ends = np.cumsum([len(block.seeds) * price(block.labels) for block in batch])
                batch = batch[: 1 + np.count_nonzero(ends <= limit)]
                seconds = ends[len(batch) - 1]
                idle.remove(worker)
                heapq.heappush(running, (now + seconds, worker, batch, seconds))
        now, worker, batch, seconds = heapq.heappop(running)
        plan.settle(worker, len(batch), seconds)
        batches.append((worker, batch, now))
        idle.append(worker)
    return batches


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(1, 60), st.integers(1, 9), st.floats(1e-4, 30), st.randoms(use_true_random=False)
)
def test_each_cell_ends_saved_once_or_named(seeds, block_size, price, random):
    job = Priced(seeds=seeds, block_size=block_size, price=price)
    plan, saved, running = plan_for(job), [], {}
    while not plan.is_finished:
        worker = random.randrange(3)
        if worker not in running:
            if batch := plan.take(worker, 3):
                running[worker] = batch
                assert len({block.labels["shape"] for block in batch}) == 1
        else:
            batch = running.pop(worker)
            count = random.choice([len(batch), random.randint(0, len(batch))])
            saved += batch[:count]
            plan.settle(worker, count, cause="failed" if count < len(batch) else None)
        if not running and not plan.is_finished:
            running[0] = plan.take(0, 3)
            assert running[0], "work is waiting and no worker may take it"
    ended = saved + [block for block, _ in plan.failures]
    seen = Counter((block.row, seed) for block in ended for seed in block.seeds)
    assert set(seen.values()) == {1}
    assert len(seen) == 4 * seeds or len(plan.failures) >= HOPELESS_BLOCKS
    assert plan.cells_done == cells(saved)


def test_a_row_that_always_fails_is_given_up_early():
    plan, attempts = plan_for(Priced(("square",), (1.0, 2.0), seeds=4000)), 0
    while batch := plan.take(0, 1):
        broken = batch[0].labels["extent"] == 1
        attempts += broken
        plan.settle(0, 0 if broken else len(batch), cause="failed" if broken else None)
    assert attempts == ATTEMPTS * HOPELESS_BLOCKS
    assert plan.cells_done == 4000


def test_a_short_sweep_compiles_each_model_on_one_worker():
    plan = plan_for(Priced(tuple("abcd"), seeds=100))
    pairs = {(worker, batch[0].labels["shape"]) for worker, batch, _ in simulate(plan, 2, 0.02)}
    assert len(pairs) == 4 and {worker for worker, _ in pairs} == {0, 1}


def test_tasks_follow_the_measured_cost_when_the_guess_is_wrong():
    plan = plan_for(Priced(("square",), seeds=10_000, price=0.001))
    lengths = [cells(batch) * 0.1 for _, batch, _ in simulate(plan, 2, 0.1)]
    assert max(lengths) < 2.5 * USUAL_TASK and np.median(lengths) == pytest.approx(
        USUAL_TASK, rel=0.15
    )


def test_tasks_regain_their_length_after_a_costly_row():
    plan = plan_for(Priced(("square",), (1.0, 2.0), seeds=20_000, price=0.05))
    batches = simulate(plan, 2, lambda labels: 1.0 if labels["extent"] == 1 else 0.05)
    lengths = [cells(batch) * 0.05 for _, batch, _ in batches if batch[0].labels["extent"] == 2]
    assert np.median(lengths) == pytest.approx(USUAL_TASK, rel=0.15)


def test_many_workers_finish_together_on_tasks_of_bounded_length():
    job = Priced(seeds=2_000_000, block_size=1000, price=0.01)
    batches = simulate(plan_for(job), 100, 0.01)
    assert max(cells(batch) * 0.01 for _, batch, _ in batches) <= LONGEST_TASK
    assert 4 * job.seeds * 0.01 / (100 * batches[-1][2]) > 0.97
