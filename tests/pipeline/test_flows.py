"""Flows against a real Prefect server and real Dask workers, both playing the user's own."""

import json
import os
import re
import sys
from collections import Counter
from unittest import mock

import httpx
import numpy as np
import psutil
import pytest
from pipeline import services, toy
from pipeline.services import LOOPBACK, free_port, wait_for
from pipeline.toy import Toy, invocations

import qrpipe
import qrpipe.flows
from qrpipe import api
from qrpipe.errors import InputError, RunError
from qrpipe.job import Status


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory, env):
    with services.dask_cluster(tmp_path_factory.mktemp("dask"), env) as process:
        yield process.address


@pytest.fixture(scope="module")
def empty_scheduler(tmp_path_factory, env):
    with services.dask_scheduler(tmp_path_factory.mktemp("dask"), env) as process:
        yield process.address


@pytest.fixture(autouse=True)
def _configured(server, env):
    os.environ["PREFECT_HOME"] = env["PREFECT_HOME"]
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: server}):
        yield


@pytest.fixture
def store(tmp_path):
    return tmp_path / f"{tmp_path.name}.zarr"


def read(server, kind, **query):
    return httpx.post(f"{server}/{kind}/filter", json=query, trust_env=False).json()


def flow_runs(server, store):
    named = {"name": {"any_": [store.name]}}
    return read(server, "flow_runs", flow_runs=named, sort="START_TIME_ASC")


def finished_tasks(server, flow_run):
    def settled():
        found = read(server, "task_runs", flow_runs={"id": {"any_": [flow_run["id"]]}})
        return all(task["state_type"] not in ("PENDING", "RUNNING") for task in found) and found

    return wait_for(settled, "the task runs", 30)


@pytest.mark.skipif(sys.platform != "linux", reason="the policy is Linux's")
def test_only_the_computing_thread_of_a_worker_is_a_batch_thread(scheduler, store, log):
    toy.run(Toy(log=log), store, scheduler=scheduler)
    for pid in {pid for _, _, pid in toy.records(log)}:
        assert os.sched_getscheduler(pid) == os.sched_getscheduler(0) == os.SCHED_OTHER
        threads = psutil.Process(pid).threads()
        assert os.SCHED_BATCH in (os.sched_getscheduler(thread.id) for thread in threads)


def test_a_flow_fills_the_store_and_shows_its_work(server, scheduler, store, log):
    job = Toy(seeds=200, block_size=50, log=log)
    np.testing.assert_array_equal(toy.run(job, store, scheduler=scheduler).noise, job.expected())
    assert sorted(Counter(invocations(log)).values()) == [1] * 16
    assert os.getpid() not in {pid for _, _, pid in toy.records(log)}

    sweep, aggregation = flow_runs(server, store)
    assert sweep["state_type"] == aggregation["state_type"] == "COMPLETED"
    names = {task["name"] for task in finished_tasks(server, sweep)}
    assert "square 1" in names
    assert all(
        re.fullmatch(r"(square|circle) (1|inf)( \(\+1 more\))?|aggregate-0", name) for name in names
    )
    own = {"flow_run_id": {"any_": [sweep["id"], aggregation["id"]]}}
    shown = {found["type"]: found["data"] for found in read(server, "artifacts", artifacts=own)}
    assert shown["progress"] == 100
    assert json.loads(shown["table"]) == list(toy.ToyReport.rows)
    assert shown["image"] == f"data:image/png;base64,{toy.PIXEL}"
    assert shown["markdown"] == toy.ToyReport.markdown


def test_blocks_that_raise_or_kill_are_retried_and_named(server, scheduler, store, log):
    faults = {"square 1 4": "raise", "circle inf 4": "kill", "circle 1 0": "raise once"}
    with pytest.raises(RunError) as failure:
        toy.run(Toy(faults=faults, log=log), store, scheduler=scheduler)
    assert "square 1, seeds 4–7: ArithmeticError: scripted failure" in str(failure.value)
    assert "circle inf, seeds 4–7: its worker died" in str(failure.value)
    repeated = {name: count for name, count in Counter(invocations(log)).items() if count > 1}
    assert repeated == {"square 1 4": 3, "circle inf 4": 3, "circle 1 0": 2}
    assert int((qrpipe.open(store).status == Status.MISSING).sum()) == 8

    sweep = flow_runs(server, store)[0]
    assert sweep["state_type"] == "FAILED" and "scripted failure" in sweep["state"]["message"]


def test_a_run_without_workers_fails_at_its_deadline(empty_scheduler, store):
    with pytest.raises(RunError, match=r"no worker for 1 s.*cluster\.wait"):
        toy.run(Toy(), store, cluster={"scheduler": empty_scheduler, "wait": 1})


def test_a_worker_with_another_version_is_refused(empty_scheduler, store, tmp_path, env):
    metadata = tmp_path / "quasi_regular_pipeline-0.0.1.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text("Name: quasi-regular-pipeline\nVersion: 0.0.1\n")
    older = env | {"PYTHONPATH": str(tmp_path)}
    with (
        services.dask_workers(empty_scheduler, 1, tmp_path, older),
        pytest.raises(RunError, match=r"refused\. It has qrpipe 0\.0\.1"),
    ):
        toy.run(Toy(), store, scheduler=empty_scheduler)
    assert not qrpipe.open(store).status.any()


def test_workers_that_cannot_see_the_store_stop_the_run(scheduler):
    with pytest.raises(RunError, match="cannot see the store memory://private"):
        toy.run(Toy(), "memory://private", scheduler=scheduler)


def test_workers_that_cannot_reach_the_api_stop_the_run(scheduler, store):
    from prefect.context import serialize_context
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: f"http://me:hunter2@{LOOPBACK}:{free_port()}/api"}):
        elsewhere = serialize_context()
    with (
        mock.patch("qrpipe.flows.dispatch.serialize_context", return_value=elsewhere),
        pytest.raises(RunError, match=r"cannot reach the Prefect API.*Set PREFECT_API_URL") as stop,
    ):
        toy.run(Toy(), store, scheduler=scheduler)
    assert "hunter2" not in str(stop.value)


def test_a_configured_server_that_is_down_is_named(scheduler, store):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    url = f"http://{LOOPBACK}:{free_port()}/api"
    with temporary_settings({PREFECT_API_URL: url}), pytest.raises(RunError, match=url):
        toy.run(Toy(), store, scheduler=scheduler)


def test_another_cluster_class_plugs_in_by_name(store, log):
    options = {"threads_per_worker": 1, "host": LOOPBACK}
    cluster = {"kind": "pipeline.clusters.Custom", "workers": 1, "options": options}
    job = Toy(log=log)
    np.testing.assert_array_equal(toy.run(job, store, cluster).noise, job.expected())
    assert len({pid for _, _, pid in toy.records(log)}) == 1


def test_a_cluster_that_would_listen_without_tls_is_refused(store):
    with pytest.raises(InputError, match="without TLS"):
        toy.run(Toy(), store, {"kind": "pipeline.clusters.ClaimsToBeExposed", "workers": 1})


def test_deploying_registers_both_flows_with_an_absolute_store(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "night.toml").write_text('models="regular"\nn=1e6\nbeta=[1, inf]\nseeds=8')
    for _ in range(2):
        assert api.deploy("night.toml", cron="0 2 * * *") == ["sweep/night", "aggregate/night"]
    found = {d["entrypoint"].split(".")[-1]: d for d in read(server, "deployments")}
    assert [s["schedule"]["cron"] for s in found["sweep"]["schedules"]] == ["0 2 * * *"]
    assert found["sweep"]["parameters"]["config"]["beta"] == [1, "inf"]
    assert found["aggregate"]["parameters"] == {"store": str(tmp_path.resolve() / "night.zarr")}
    assert (
        "seeds"
        in found["sweep"]["parameter_openapi_schema"]["definitions"]["SweepConfig"]["properties"]
    )
    with pytest.raises(InputError, match="schedule"):
        api.deploy("night.toml", cron="nightly")


@pytest.mark.parametrize("path", ["night.zarr", "{cwd}/results/night.zarr"])
def test_a_deployed_flow_refuses_the_folder_that_its_worker_deletes(path, tmp_path, monkeypatch):
    from qrpipe.flows import deployed

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT__FLOW_RUN_ID", "00000000-0000-0000-0000-000000000000")
    config = qrpipe.config.sweep.SweepConfig(models="regular", n=10, beta=1, seeds=1)
    with pytest.raises(InputError, match="which its worker deletes"):
        deployed.sweep.fn(config, path.format(cwd=tmp_path))
    assert not list(tmp_path.iterdir())
