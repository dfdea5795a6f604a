"""Runs programs and measures their CPU time, wall time and memory."""

import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CTRLOG = ROOT / "target/release/ctrlog"
MTAIL_PROGRAM = ROOT / "bench/core.mtail"
DIRECT_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))

Command = Sequence[str | Path]


@dataclass
class Measurement:
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float
    output: str


def measure_once(command: Command, keep_output: bool, expected_code: int = 0) -> Measurement:
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as peak_memory_file:
        start_time = time.perf_counter()
        # GNU time measures peak memory, because a direct child inherits this process's ru_maxrss.
        timed_command: Command = ["/usr/bin/time", "-f", "%M", "-o", peak_memory_file.name, *command]
        child = subprocess.Popen(
            timed_command, stdout=output if keep_output else subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall_seconds, child.returncode = time.perf_counter() - start_time, status
        if os.waitstatus_to_exitcode(status) != expected_code:
            raise SystemExit(f"failed: {' '.join(map(str, command))}")
        output.seek(0)
        return Measurement(
            usage.ru_utime + usage.ru_stime,
            wall_seconds,
            int(peak_memory_file.read().split()[-1]) / 1024,
            output.read().decode(),
        )


def measure_median(*command: str | Path, run_count: int = 5, keep_output: bool = True) -> Measurement:
    """Runs `command` `run_count` times and returns the measurement with the median CPU time."""
    measurements = sorted(
        (measure_once(command, keep_output) for _ in range(run_count)), key=lambda measurement: measurement.cpu_seconds
    )
    return measurements[len(measurements) // 2]


def sum_samples(metrics: str, name: str) -> float:
    return sum(float(value) for value in re.findall(rf"^{name}(?:\{{.*\}})? (\S+)", metrics, re.MULTILINE))


def check_totals_match(description: str, actual: float, expected: float) -> None:
    if not actual or abs(actual - expected) > 1e-6 * expected:
        raise SystemExit(f"the totals differ, so no time is reported: {description} is {actual}, expected {expected}")


@dataclass
class Server:
    pid: int
    port: int

    def fetch_text(self, path: str = "/metrics", body: bytes | None = None) -> str:
        with DIRECT_OPENER.open(f"http://127.0.0.1:{self.port}{path}", body, timeout=60) as response:
            return str(response.read().decode())

    def wait_until(
        self, path: str, is_done: Callable[[str], bool] = lambda _: True, poll_interval_seconds: float = 0.005
    ) -> None:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            try:
                if is_done(self.fetch_text(path)):
                    return
            except OSError:
                pass
            time.sleep(poll_interval_seconds)
        raise SystemExit(f"timed out after 120 s waiting for {path}")

    def get_cpu_seconds(self) -> float:
        # Linux's clock for another process's CPU time, which is finer than /proc's ticks.
        return time.clock_gettime(~self.pid << 3 | 2)

    def get_written_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/io").read_text().split("write_bytes:")[1].split()[0])

    def get_memory_mib(self, key: str = "VmHWM") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{key}:")[1].split()[0]) / 1024


@contextmanager
def start_server(command: Callable[[int], Command], ready_path: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(command(port), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            server = Server(child.pid, port)
            server.wait_until(ready_path)
            yield server
        finally:
            child.terminate()


@contextmanager
def start_ctrlog(*arguments: str | Path, state: Path | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        flags: Command = [CTRLOG, "serve", "--state-dir", state or temporary_directory, *arguments]
        with start_server(lambda port: [*flags, f"--web.listen-address=127.0.0.1:{port}"], "/-/ready") as server:
            yield server


@contextmanager
def start_mtail(log_pattern: Path, program: Path = MTAIL_PROGRAM) -> Iterator[Server]:
    flags: Command = ["mtail", "-logtostderr", "-progs", program, "-logs", log_pattern, "-address", "127.0.0.1"]
    with start_server(lambda port: [*flags, "-port", str(port)], "/metrics") as server:
        # Wait for mtail's first poll, which seeks to the end of each existing file.
        time.sleep(1)
        yield server
