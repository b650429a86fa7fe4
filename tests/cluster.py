"""A real dask scheduler, with workers in processes of their own: on loopback, or each in a network namespace."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import repeat
from typing import NamedTuple

from tests.support import command, environment, free_port, lacking, until

NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Machine(NamedTuple):
    enter: list[str]
    """The words that run a command there."""
    host: str


class Cluster:
    """The scheduler runs on the first machine, and each worker on the next."""

    def __init__(self, folder, machines, env):
        self.folder, self.processes, self._machines, self._env = folder, [], iter(machines), env
        self.main, protocol, port = next(self._machines), "tls" if env else "tcp", free_port()
        self.address = f"{protocol}://{self.main.host}:{port}"
        self._start(self.main, "scheduler", "--port", port, "--protocol", protocol)

    def add_worker(self, **env):
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", self.folder]
        return self._start(next(self._machines), "worker", self.address, *options, **env)

    def _start(self, machine, *words, **env):
        words = [*machine.enter, "dask", *map(str, words), "--host", machine.host, *NO_DASHBOARD]
        with (self.folder / "dask.log").open("a") as log:
            settings = environment(**self._env, **env)
            self.processes.append(
                subprocess.Popen(words, cwd=self.folder, env=settings, stdout=log, stderr=log)
            )
        return self.processes[-1]


@contextmanager
def dask_cluster(folder, machines=None, **tls):
    folder.mkdir()
    cluster = Cluster(folder, machines or repeat(Machine([], "127.0.0.1")), tls)
    try:
        until(lambda: "Scheduler at" in (folder / "dask.log").read_text())
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def tls_settings(folder):
    """Dask's environment variables for a new certificate that all sides share."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=wardflow"]
    command("openssl", *request, "-keyout", key, "-out", certificate)
    files = {"CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        files |= {f"{role}__CERT": certificate, f"{role}__KEY": key}
    return {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(path) for name, path in files.items()}


@contextmanager
def separate_machines(count):
    """Network namespaces that reach one another through a bridge in the first, and nothing else."""
    if os.geteuid() or not shutil.which("ip"):
        lacking("network namespaces need root and iproute2")
    names = [f"wardflow-{os.getpid()}-{number}" for number in range(count)]
    machines = [Machine(["ip", "netns", "exec", name], f"192.0.2.{n}") for n, name in enumerate(names, 1)]
    with ExitStack() as stack:
        for name, machine in zip(names, machines, strict=True):
            command("ip", "netns", "add", name)
            stack.callback(command, "ip", "netns", "delete", name)
            if name == names[0]:
                command("ip", "-n", name, "link", "add", "wire", "type", "bridge")
            else:
                port, hub = f"port{names.index(name)}", ["ip", "-n", names[0], "link"]
                command(*hub, "add", port, "type", "veth", "peer", "name", "wire", "netns", name)
                command(*hub, "set", port, "master", "wire", "up")
            command("ip", "-n", name, "address", "add", f"{machine.host}/24", "dev", "wire")
            for device in ("lo", "wire"):
                command("ip", "-n", name, "link", "set", device, "up")
        yield machines
