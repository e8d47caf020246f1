"""How well the pipeline keeps its workers busy: python benchmarks/pipeline.py [PART ...]

default    the default sweep from start to report, `--help` and `status`     (2 minutes)
scaling    five minutes of work on one worker and on two                     (11 minutes)
large      sweeps of 10⁶ and 10⁷ cells: time, memory, files and bytes        (6 minutes)
capacity   what a task and a block cost, and so how many workers a flow can feed  (1 minute)

Run it on an idle machine. It exits 1 if a target is missed.
"""

import heapq
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from qrpipe import api
from qrpipe.config.base import example, load
from qrpipe.config.sweep import SweepConfig
from qrpipe.device import schedule_as_batch, use_device
from qrpipe.job import Status
from qrpipe.plan import Plan, cells, missing_blocks
from qrpipe.runner import start, sweep_report
from qrpipe.store.header import grow
from qrpipe.sweep import VARIABLES, Sweep

QRPIPE = [sys.executable, "-c", "from qrpipe.cli import main; main()"]
ROLES = {"server_process": "server", "cluster_process": "scheduler", "spawn_main": "worker"}
# The quickest cells put the most load on the store and the flow.
QUICKEST = {"models": ["regular", "example1"], "n": [10**k for k in (4, 5, 6, 8, 10, 12, 14, 15)]}
missed = []


def show(what, value, unit="", *, at_most=None, at_least=None):
    target = ""
    if at_most is not None or at_least is not None:
        met = value <= at_most if at_least is None else value >= at_least
        limit = f"≤ {at_most:,}" if at_least is None else f"≥ {at_least:,}"
        target = f"   target {limit}: {'met' if met else 'MISSED'}"
        missed.extend([] if met else [what])
    number = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    print(f"  {what:<58}{number:>10} {unit:<3}{target}", flush=True)


def roles(pid):
    """A run's processes, each with what it does."""
    with suppress(psutil.Error):
        flow = psutil.Process(pid)
        yield flow, "flow"
        for child in flow.children(recursive=True):
            line = " ".join(child.cmdline())
            yield from ((child, role) for word, role in ROLES.items() if word in line)


def timed(*arguments, watch=True):
    """Run qrpipe. Returns its wall time, its output, and each kind of process's peak memory.

    Watching the memory takes a little CPU from the run.
    """
    peaks = defaultdict(int)
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen([*QRPIPE, *arguments], stdout=output, stderr=output)
        while process.returncode is None:
            for member, role in roles(process.pid):
                with suppress(OSError, TypeError):
                    status = Path(f"/proc/{member.pid}/status").read_text()
                    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
                    peaks[role] = max(peaks[role], peak)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5 if watch else None)
        seconds = time.perf_counter() - started
        output.seek(0)
        text = output.read()
    assert process.returncode == 0, text
    return seconds, text, peaks


def computing(text):
    """Seconds after start-up, and the workers' share of them in the kernels."""
    found = re.search(r"Computed in ([\d.]+) s\. Workers spent ([\d.]+)%", text)
    return float(found[1]), float(found[2])


def paper(name, **changes):
    keys = (f"{key} = {json.dumps(value)}\n" for key, value in (example("paper") | changes).items())
    Path(f"{name}.toml").write_text("".join(keys))
    return f"{name}.toml"


def default():
    first, _, _ = timed("run", "--store", "first.zarr")
    show("default sweep, with no Prefect database yet", first, "s", at_most=60)
    seconds, text, peaks = timed("run")
    show("default sweep", seconds, "s", at_most=60)
    show("  of which computing", computing(text)[0], "s")
    show("  largest worker", peaks["worker"] / 1e9, "GB", at_most=1)
    show("run again, with nothing missing", timed("run")[0], "s")
    show("--help", min(timed("--help")[0] for _ in range(3)), "s", at_most=0.5)
    show("status", min(timed("status", "paper.zarr")[0] for _ in range(3)), "s", at_most=2)


def bare_seconds():
    """The time of two blocks of each model in this process, with no pipeline around it."""
    schedule_as_batch()
    use_device("cpu")
    job = Sweep(load(SweepConfig, example("paper")))
    started = time.perf_counter()
    for model in job.config.models * 2:
        job.compute({"model": model, "n": 10**6, "beta": 1.0}, range(1024))
    return time.perf_counter() - started


def machine_speed_up(processes):
    """Two bare processes against one, in turns. A virtual machine's cores may share hardware."""

    def rate(busy):
        futures = [process.submit(bare_seconds) for process in busy]
        return sum(1 / future.result() for future in futures)

    rate(processes)
    one, two = np.sum([(rate([processes[k % 2]]), rate(processes)) for k in range(10)], axis=0)
    show("this machine now: two bare processes against one", two / one, "×")


def scaling():
    seeds = 20 * 1024  # About five minutes on one Zen 4 core.
    config, walls, after_start_up = paper("five-minutes", seeds=seeds), [], []
    # Or the first run would compile before its clock starts, while Prefect creates its database.
    timed("run", paper("first", models="regular", n=100, beta=1, seeds=8))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
        for workers in (1, 2):
            machine_speed_up([first, second])
            options = f"--workers={workers}", f"--store={workers}.zarr"
            wall, text, _ = timed("run", config, *options, watch=False)
            seconds, busy = computing(text)
            show(f"{96 * seeds:,} cells on {workers}: wall time", wall, "s")
            show("  after start-up, before the report", seconds, "s")
            show("  share of that in the kernels", busy, "%", at_least=90)
            walls.append(wall)
            after_start_up.append(seconds)
        machine_speed_up([first, second])
    show("two workers against one, after start-up", np.divide(*after_start_up), "×", at_least=1.8)
    show("two workers against one, in wall time", np.divide(*walls), "×")


def large():
    per_cell = []
    for seeds in (20_834, 208_334):
        count, config = 48 * seeds, paper(str(seeds), seeds=seeds, **QUICKEST)
        seconds, text, peaks = timed("run", config)
        show(f"{count:,} cells: wall time", seconds, "s")
        show("  of which computing", computing(text)[0], "s")
        for role, peak in peaks.items():
            show(f"  peak memory of the {role}", peak / 1e9, "GB", at_most=2)
        files = [file.stat() for file in Path(f"{seeds}.zarr").rglob("*") if file.is_file()]
        show("  files", len(files))
        show("  bytes a cell", sum(file.st_size for file in files) / count)
        show("  bytes a cell, on disk", sum(512 * file.st_blocks for file in files) / count)
        show("  status", timed("status", f"{seeds}.zarr")[0], "s", at_most=2)
        per_cell.append(seconds / count)
    show("time of a cell at 10⁷, over that at 10⁶", per_cell[1] / per_cell[0], "×", at_most=1.2)


class Idle(Sweep):
    """A sweep whose kernels take no time, and claim to take ``CORE_HOURS`` in all."""

    CORE_HOURS = 1000

    def compute(self, labels, seeds):
        noise = np.random.default_rng(seeds.start).normal(size=(len(VARIABLES), len(seeds)))
        return dict(zip(VARIABLES, noise, strict=True), status=np.full(len(seeds), Status.OK))

    def cost(self, labels):
        return self.CORE_HOURS * 3600 / self.config.cells()


def idle_sweep(seeds):
    return Idle(load(SweepConfig, example("paper") | {"seeds": seeds}))


def task_costs():
    """CPU seconds that each kind of process spends on a task, in the middle of a run of 384."""
    process = subprocess.Popen([sys.executable, __file__, "--idle"], stderr=subprocess.DEVNULL)
    readings = []
    for wanted in (40, 340):
        while (saved := len(list(Path("idle.zarr/status").glob("c.*")))) < wanted:
            assert process.poll() is None
            time.sleep(0.1)
        used = defaultdict(float, tasks=saved)
        for member, role in roles(process.pid):
            used[role] += sum(member.cpu_times()[:2])
        readings.append(used)
    process.terminate()
    process.wait()
    spent = {role: readings[1][role] - readings[0][role] for role in readings[0]}
    tasks = spent.pop("tasks")
    return {role: seconds / tasks for role, seconds in spent.items()}


def block_cost():
    """Wall seconds to look for a block in the store, make up its values and save them."""
    job = idle_sweep(4096)
    with start(job, job.config, os.path.realpath("blocks.zarr"), sweep_report) as run:
        started = time.perf_counter()
        run.fill_serially()
        return (time.perf_counter() - started) / run.plan.blocks_total


def simulate(job, blocks, workers, costs, block_seconds):
    """Replay the real planner. Returns the workers' share in the kernels, and the longest task.

    The flow and the scheduler each handle one task at a time, and a worker waits for both. All
    workers arrive at once, and the clock runs for each of them until the last one is done.
    """
    plan, cell_seconds = Plan(job, blocks), job.cost({})
    # Admitting a worker takes two plain Dask tasks. Count them as one whole Prefect task.
    flow = scheduler = workers * max(costs["flow"], costs["scheduler"])
    events, longest, end = [(0.0, worker, []) for worker in range(workers)], 0.0, 0.0
    while events:
        end, worker, batch = heapq.heappop(events)
        if batch:
            plan.settle(worker, len(batch), cells(batch) * cell_seconds)
        if batch := plan.take(worker, workers):
            flow = max(flow, end) + costs["flow"]
            scheduler = max(scheduler, flow) + costs["scheduler"]
            length = costs["worker"] + cells(batch) * cell_seconds + len(batch) * block_seconds
            longest = max(longest, length)
            heapq.heappush(events, (scheduler + length, worker, batch))
    return job.CORE_HOURS * 3600 / (workers * end), longest


def capacity():
    costs, block_seconds = task_costs(), block_cost()
    for role, seconds in costs.items():
        show(f"CPU time of a task in the {role}", 1000 * seconds, "ms")
    show("wall time to save a block of 1,024 cells", 1000 * block_seconds, "ms")
    job = idle_sweep(4_096_000)
    header = grow(None, job.layout, "nowhere")
    blocks = missing_blocks(job.layout, header, np.zeros(header.shape, "i1"))
    print(f"  1,000 core-hours in {len(blocks):,} blocks, simulated with these costs:")
    most = 0
    for workers in range(500, 10_001, 250):
        busy, longest = simulate(job, blocks, workers, costs, block_seconds)
        if workers == 1000:
            show("  1,000 workers: share in the kernels", 100 * busy, "%", at_least=90)
            show("  1,000 workers: longest task", longest, "s", at_most=600)
        if busy < 0.9 or longest > 600:
            break
        most = workers
    show("  most workers that stay 90% busy", most, at_least=1000)


PARTS = {part.__name__: part for part in (default, scaling, large, capacity)}

if __name__ == "__main__":
    if sys.argv[1:] == ["--idle"]:
        job = idle_sweep(4096)
        Plan._task_seconds = lambda *_: 0.0  # One block in each task, so that blocks count tasks.
        api.execute(job, job.config, "idle.zarr", sweep_report, workers=2)
        sys.exit()
    if not PARTS.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("PREFECT_API_URL", None)
        os.environ["PREFECT_HOME"] = f"{folder}/prefect"
        for name in sys.argv[1:] or PARTS:
            print(name)
            PARTS[name]()
    sys.exit(bool(missed))
