"""A real dask scheduler, with workers in processes of their own, on loopback."""

import subprocess
from contextlib import contextmanager

from tests.support import environment, free_port, wait_for_port

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, protocol, env):
        self.folder, self.port, self.processes, self._env = folder, free_port(), [], env
        self.address = f"{protocol}://127.0.0.1:{self.port}"
        self.scheduler = self._start("scheduler", "--port", self.port, "--protocol", protocol)

    def add_worker(self, **env):
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", self.folder]
        return self._start("worker", self.address, *options, **env)

    def _start(self, *words, **env):
        with (self.folder / "dask.log").open("a") as log:
            command, settings = ["dask", *map(str, words), *LOOPBACK], environment(**self._env, **env)
            self.processes.append(
                subprocess.Popen(command, cwd=self.folder, env=settings, stdout=log, stderr=log)
            )
        return self.processes[-1]


@contextmanager
def dask_cluster(folder, protocol="tcp", **env):
    folder.mkdir()
    cluster = Cluster(folder, protocol, env)
    try:
        wait_for_port(cluster.port)
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
