"""How many cores this process may use, and how its libraries make the most of one."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def use_one_thread() -> None:
    """Limit the libraries of this process and its children to one thread. `parallel.spread` uses the other cores.

    A library's threads spin while they wait for one another, which on a busy machine takes far longer than the work.
    Their number also sets the order of sums, and so the last bits of every weight.
    """
    # Where a setting asks for more threads, they sleep as they wait.
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"), OMP_WAIT_POLICY="PASSIVE")
    if "numpy" in sys.modules:  # What is loaded already has read the environment.
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@cache
def reuse_freed_memory() -> None:
    """Spare a loop over large arrays from mapping their memory anew in each round, which can take 40% of its time.

    glibc keeps freed memory in proportion to the largest block, under 32 MiB, that it has seen freed.
    """
    bytes(31 * 2**20)


def usable_cores() -> int:
    """The cores that this process's affinity and CPU quota allow."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return math.ceil(min(len(os.sched_getaffinity(0)), cpu_quota()))


def cpu_quota(root: Path = Path("/")) -> float:
    """The tightest quota, in cores, of this process's control groups and those above them. Infinite without one."""
    quotas, mount = [math.inf], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                top, names = mount, ["cpu.max"]
            elif "cpu" in controllers.split(","):
                top, names = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            for level in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError):  # A container sees only its own group, at the top.
                    quota, period = " ".join((top / level / name).read_text() for name in names).split()
                    if quota not in ("max", "-1"):
                        quotas.append(int(quota) / int(period))
    return min(quotas)
