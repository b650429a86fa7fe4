"""Stages on dask.distributed."""

import os
import shutil
import subprocess
import time

import pytest

from tests.cluster import dask_cluster, separate_machines, tls_settings
from tests.icu.scoring import ward
from tests.support import (
    ANY_MODEL,
    ECG,
    ICU,
    REPOSITORY,
    command,
    environment,
    files_holding,
    free_port,
    make_workspace,
    set_params,
    wardflow,
)
from wardflow.config.document import parse_params
from wardflow.config.operations import Workers
from wardflow.core.cluster import working
from wardflow.core.errors import ConfigError, DataRefused, WardflowError
from wardflow.core.files import hash_tree
from wardflow.core.parallel import spread
from wardflow.core.workspace import Workspace
from wardflow.ecg.synthetic import write_archive
from wardflow.icu.sources.exports.spool import BUCKET_ROWS
from wardflow.icu.synthetic import write_hospital
from wardflow.rhythm.synthetic import write_archive as write_strips

BRANCHES = ("icu", "ecg", "rhythm")


def outputs(study):
    """All that stages wrote, but for the record of when a version was judged."""
    folders = [study / "models", study / "data/stamps", *(study / "data" / name for name in BRANCHES)]
    return {folder.name: hash_tree(folder) for folder in folders}


@pytest.mark.slow
@pytest.mark.long
def test_a_run_and_its_scores_are_the_same_bytes_though_a_worker_is_killed(tmp_path):
    write_hospital(tmp_path / "icu", 2100, 0)
    write_archive(tmp_path / "ecg", 240, 0)
    write_strips(tmp_path / "rhythm", 60, 0)
    params = {
        "icu": {**ICU, "trees": {"bags": 2, "rounds": 20}, "ship": "blend"},
        "ecg": {**ECG, "predictor": {"epochs": 2, "width": 8}, "drvae": {**ECG["drvae"], "morphs": 0}},
        "rhythm": {},
    }
    for name, format in zip(BRANCHES, ("sepsis-2019", "files", "wfdb"), strict=True):
        source = {"format": format, "path": str(tmp_path / name)}
        params[name] |= {"source": source, "gate": {**ANY_MODEL, "min_cases": 1}}
    local, shared = (make_workspace(tmp_path / name, params) for name in ("local", "shared"))

    tls = tls_settings(tmp_path)

    def score(study, *enter):
        for name in BRANCHES:
            words = ["wardflow", "-C", study, "score", f"{name}@1", name, "--out", f"{study}-{name}.parquet"]
            command(*enter, *words, cwd=tmp_path, **tls)
        return [(tmp_path / f"{study.name}-{name}.parquet").read_bytes() for name in BRANCHES]

    with separate_machines(4) as machines, dask_cluster(tmp_path / "dask", machines, **tls) as cluster:
        set_params(shared, {"workers.scheduler": cluster.address})
        doomed, enter = cluster.add_worker(), cluster.main.enter
        with subprocess.Popen([*enter, "wardflow", "-C", shared, "run"], env=environment(**tls)) as run:
            while not any(shared.glob("data/store/icu_ingest/*/*/")):
                assert run.poll() is None
                time.sleep(0.002)
            doomed.kill()
            entries = list(shared.glob("data/store/icu_ingest/*/"))
            assert not all((entry / "seal.json").exists() for entry in entries), "it died in mid-stage"
            cluster.add_worker(), cluster.add_worker()
        assert run.returncode == 0
        scores = score(shared, *enter)
    wardflow("-C", local, "run")
    assert outputs(shared) == outputs(local) and scores == score(local)
    assert list(shared.glob("data/scratch/*")) == []
    assert (
        files_holding([path.name for path in (tmp_path / "icu").rglob("*.psv")][:50], tmp_path / "dask") == []
    )


@pytest.mark.slow
@pytest.mark.long
def test_workers_on_other_machines_sort_a_mapped_export_into_the_same_stays(tmp_path):
    tables = ward.stays(9000, 0)
    assert len(tables["vitals"]) > BUCKET_ROWS
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in tables.items()}
    source = {
        "format": "table",
        "path": str(ward.write(tmp_path / "export", shuffled)),
        "tables": ward.TABLES,
    }
    params, tls = {"icu": {"source": source, "variables": ward.VARIABLES}}, tls_settings(tmp_path)
    local, shared = (make_workspace(tmp_path / name, params) for name in ("local", "shared"))
    wardflow("-C", local, "run", "icu_ingest")
    with separate_machines(3) as machines, dask_cluster(tmp_path / "dask", machines, **tls) as cluster:
        set_params(shared, {"workers.scheduler": cluster.address})
        workers = [cluster.add_worker() for _ in range(2)]
        trace = ["strace", "-f", "-e", "trace=openat", "-o", tmp_path / "opened"]
        with subprocess.Popen([*trace, *(f"-p{worker.pid}" for worker in workers)]) as tracer:
            command(*cluster.main.enter, "wardflow", "-C", shared, "run", "icu_ingest", **tls)
            tracer.terminate()
    ingested = hash_tree(shared / "data/icu/ingest")
    assert ingested == hash_tree(local / "data/icu/ingest")
    opened, shards = (
        (tmp_path / "opened").read_text(),
        [name for name in ingested if name.startswith("events/")],
    )
    assert len(shards) > 2 and all(name in opened for name in shards), "the workers wrote them"


@pytest.mark.slow
def test_jobs_run_on_the_workers_over_tls_and_their_errors_stay_private(tmp_path):
    tls = tls_settings(tmp_path)
    place = Workspace(tmp_path / "study")

    def fail(kind):
        print("MRN-0042")
        raise kind("Too few stays." if kind is DataRefused else "MRN-0042")

    with dask_cluster(tmp_path / "dask", **tls) as cluster:
        import dask.config

        worker = cluster.add_worker()
        with working(place, Workers(scheduler=cluster.address)):
            with pytest.raises(WardflowError, match="certificates"):
                list(spread(abs, [1, 2]))
            with dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env(tls))):
                assert list(spread(lambda n: (n, os.getpid()), range(3))) == [
                    (n, worker.pid) for n in range(3)
                ]
                with pytest.raises(DataRefused, match="Too few stays"):
                    list(spread(fail, [DataRefused] * 2))
                with pytest.raises(
                    WardflowError, match=r"^Crashed: KeyError\. The private log logs/.*workers"
                ):
                    list(spread(fail, [KeyError] * 2))
    assert files_holding(["MRN-0042"], tmp_path) == [place.log("workers")]


@pytest.mark.slow
def test_a_cluster_that_cannot_do_the_work_is_named(tmp_path):
    def attempt(address, wait_seconds):
        with working(Workspace(tmp_path / "study"), Workers(scheduler=address, wait_seconds=wait_seconds)):
            assert list(spread(abs, [-1])) == [1], "one job needs no cluster"
            list(spread(abs, [1, 2]))

    with pytest.raises(WardflowError, match="did not answer"):
        attempt(f"tcp://127.0.0.1:{free_port()}", 0.5)
    with dask_cluster(tmp_path / "dask") as cluster:
        with pytest.raises(WardflowError, match="no worker for 2 s"):
            attempt(cluster.address, 2)
        other = shutil.copytree(REPOSITORY / "wardflow", tmp_path / "other/wardflow")
        with (other / "core/splits.py").open("a") as file:
            file.write("# another release\n")
        cluster.add_worker(PYTHONPATH=str(other.parent))
        with pytest.raises(ConfigError, match="other code"):
            attempt(cluster.address, 120)


@pytest.mark.parametrize(
    ("address", "cause"), [("tcp://dask.example:8786", "use tls://"), ("127.0.0.1:8786", "not a scheduler's")]
)
def test_an_unsafe_or_unclear_address_is_refused_as_it_is_read(address, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_params({"workers": {"scheduler": address}})
