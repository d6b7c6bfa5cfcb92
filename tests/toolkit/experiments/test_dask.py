import sys

import pytest

import marginlab as ml


def test_a_cluster_does_the_work_and_gives_the_same_figures(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"models": ["lstsvm", "decision-tree"], "datasets": "wdbc", "folds": 2, "draws": 2}
    options["noise"] = "label=0.1"
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    ) as cluster:
        remote = ml.compare(**options, scheduler=cluster.scheduler_address, store=tmp_path / "runs")
        with distributed.Client(cluster, set_as_default=False) as client:
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) == remote.computed == 8
    local = ml.compare(**options)
    assert remote.folds.drop(columns="seconds").equals(local.folds.drop(columns="seconds"))
    assert ml.compare(**options, store=tmp_path / "runs").computed == 0


def test_without_dask_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[dask\]"):
        ml.compare(["knn"], "iris", scheduler="unused")
