import math
import os
import sys

import pytest

from tests.support import command
from wardflow.core import cores


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        (
            "0::/a.slice/b.service",
            {"a.slice/cpu.max": "50000 100000", "a.slice/b.service/cpu.max": "3 1"},
            0.5,
        ),
        ("2:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": "200\n", "cpu/cpu.cfs_period_us": "100\n"}, 2),
        (
            "3:cpuset:/\n1:cpu:/\n0::/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"},
            math.inf,
        ),
    ],
)
def test_the_tightest_quota_of_either_kind_of_control_group_counts(tmp_path, groups, files, quota):
    texts = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.cpu_quota(tmp_path) == quota


@pytest.mark.skipif(sys.platform != "linux", reason="affinity and quotas are Linux's")
@pytest.mark.parametrize(("quota", "usable"), [(0.2, 1), (2.5, 3), (math.inf, 4)])
def test_cores_are_limited_by_quota_and_by_affinity(monkeypatch, quota, usable):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6})
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    assert cores.usable_cores() == usable


def test_libraries_get_one_thread_whether_loaded_before_or_after_and_whatever_the_environment_says():
    program = (
        "import numpy, threadpoolctl; from wardflow.core.cores import use_one_thread; use_one_thread(); "
        "import scipy.linalg; print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    assert command(sys.executable, "-c", program, OPENBLAS_NUM_THREADS="2").stdout == "{1}\n"
