"""The real tritonserver from NVIDIA's nvidia-pytriton wheel, on loopback only."""

import os
import shutil
import signal
import socket
import subprocess
import sysconfig
import time
from pathlib import Path

from environments import make_environment


def install_server(path, wheel):
    """In an environment of its own, since it pins numpy below 2."""
    make_environment(path, "nvidia-pytriton==0.7.0", f"{wheel}[cpu]")
    (home,) = path.glob("lib/*/site-packages/pytriton/tritonserver")
    shutil.copy(
        home / "python_backend_stubs" / sysconfig.get_python_version() / "triton_python_backend_stub",
        home / "backends/python",
    )
    return home


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, home, repository):
        self._home, self._repository, self.port = home, repository, free_port()
        self.address = f"grpc://127.0.0.1:{self.port}"

    def start(self):
        packages, log = self._home.parent.parent, self._repository.parent / "server.log"
        libraries = [sysconfig.get_config_var("LIBDIR"), packages / "nvidia_pytriton.libs"]
        environment = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries)), "PYTHONPATH": str(packages)}
        environment["PATH"] = f"{packages.parents[2] / 'bin'}:{os.environ['PATH']}"
        command = [
            self._home / "bin/tritonserver",
            f"--model-repository={self._repository}",
            f"--backend-directory={self._home / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={self._memory_prefix}",
            *("--grpc-address=127.0.0.1", f"--grpc-port={self.port}", "--allow-http=false", "--allow-metrics=false"),
        ]
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command, env=environment, stdout=output, stderr=output, start_new_session=True
            )
        give_up = time.monotonic() + 90
        while "Started GRPCInferenceService" not in log.read_text():
            assert self._process.poll() is None and time.monotonic() < give_up, log.read_text()[-3000:]
            time.sleep(0.1)
        return self

    @property
    def _memory_prefix(self):
        return f"anchorless_test_{self.port}_"

    def send(self, number):
        os.killpg(self._process.pid, number)

    def kill(self):
        if self._process.poll() is None:
            self.send(signal.SIGKILL)
            self._process.wait()
        for leftover in Path("/dev/shm").glob(f"{self._memory_prefix}*"):
            leftover.unlink()
