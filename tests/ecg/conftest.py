import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import wfdb

from tests.ecg.data_steps import run_data_steps
from wardflow.core.forgotten import Forgotten
from wardflow.ecg.config import EcgData
from wardflow.ecg.data import dipole
from wardflow.ecg.scoring.records import records_from_ingested
from wardflow.ecg.sources.unlabelled import ingest_unlabelled
from wardflow.ecg.synthetic import write_archive
from wardflow.waveforms.channels import LEADS


@pytest.fixture
def ecg():
    """`ecg(rate_hz)` is ten seconds of one heart as [12, samples] in millivolts."""

    def make(rate_hz=100, seed=0):
        rng = np.random.default_rng(seed)
        return dipole.record(dipole.heart([], rng), 10, rate_hz, rng)

    return make


@pytest.fixture
def save(tmp_path):
    """Write [channels, samples] with wfdb's own writer, and return the header's path."""

    def write(values, name="rec", *, names=LEADS, rate_hz=100, unit="mV", gain=1000.0, format="16"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        wfdb.write_signals(
            tmp_path / name,
            np.asarray(values).T,
            fs=rate_hz,
            kind="physical",
            formats=format,
            channel_names=list(names),
            units=[unit] * len(names),
            adc_gain=[gain] * len(names),
            baseline=[0] * len(names),
        )
        return tmp_path / f"{name}.hea"

    return write


@pytest.fixture
def for_scoring(tmp_path_factory):
    """Every (record_id, signal, not_scored) at a path."""

    def read(path, format="files", **contract):
        config = EcgData(source={"format": format, "path": "unused"})
        folder = tmp_path_factory.mktemp("ingested")
        ingest_unlabelled(Path(path), config, folder, Forgotten())
        return [record for batch in records_from_ingested(folder, contract) for record in batch]

    return read


@pytest.fixture(scope="session")
def synthetic_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ecg-archive")
    write_archive(folder, 120, seed=0)
    return folder


@pytest.fixture
def archive(synthetic_archive, tmp_path):
    """A synthetic archive that the test may change."""
    return shutil.copytree(synthetic_archive, tmp_path / "archive")


@pytest.fixture
def prepare(tmp_path):
    """Run the data stages, and return the folder that holds their outputs. Runs share their stores."""
    numbers = count()

    def run(archive, format="files", **settings):
        return run_data_steps(archive, format, tmp_path / f"run{next(numbers)}", tmp_path, **settings)

    return run
