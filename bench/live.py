"""Benchmarks of running servers, side by side on the same files."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import logs
from batch import Row
from measure import Server, check_totals_match, start_ctrlog, start_mtail, sum_samples

# Prometheus's scrape interval in the chart.
SCRAPE_INTERVAL_SECONDS = 15


def measure_cpu_shares(servers: list[Server], workload: Callable[[], None]) -> list[float]:
    """Returns the fraction of one core that each of `servers` uses while `workload` runs."""
    start_time, initial_cpu_seconds = time.monotonic(), [server.get_cpu_seconds() for server in servers]
    workload()
    return [
        (server.get_cpu_seconds() - cpu) / (time.monotonic() - start_time)
        for server, cpu in zip(servers, initial_cpu_seconds)
    ]


def build_comparison_row(workload: str, ctrlog_share: float, mtail_share: float) -> Row:
    return (
        workload,
        f"{ctrlog_share:.3%} of a core; mtail {mtail_share:.3%}",
        f"1/{mtail_share / ctrlog_share:.1f} of mtail",
    )


def measure_following(directory: Path, _: Path) -> Iterator[Row]:
    for rate in [100, 1000, 10_000]:
        yield from measure_line_rate(directory, rate)


def measure_line_rate(directory: Path, rate: int) -> Iterator[Row]:
    lines = [
        f"{logs.format_klog(record)}\n".encode()
        for record in itertools.islice(logs.generate_records(5), rate * SCRAPE_INTERVAL_SECONDS * 3)
    ]
    log, queue = directory / f"{rate}.log", iter(lines)
    with log.open("ab", buffering=0) as file, start_ctrlog(log) as ctrlog_server, start_mtail(log) as mtail_server:

        def write_and_scrape() -> None:
            start_time = time.monotonic()
            for index, line in enumerate(itertools.islice(queue, rate * SCRAPE_INTERVAL_SECONDS)):
                if (delay_seconds := start_time + index / rate - time.monotonic()) > 0:
                    time.sleep(delay_seconds)
                file.write(line)
            ctrlog_server.fetch_text()
            mtail_server.fetch_text()

        # The first scrape interval is a warm-up and is discarded.
        periods = [measure_cpu_shares([ctrlog_server, mtail_server], write_and_scrape) for _ in range(3)][1:]
        mtail_server.wait_until("/metrics", lambda metrics: sum_samples(metrics, "lines_total") == len(lines), 0.3)
        name = "throttle_wait_seconds_sum"
        check_totals_match(
            name,
            sum_samples(ctrlog_server.fetch_text(), f"controller_{name}"),
            sum_samples(mtail_server.fetch_text(), name),
        )
        yield build_comparison_row(f"Live, {rate:,} lines a second", *map(statistics.mean, zip(*periods)))
        if rate == 10_000:
            peaks = ctrlog_server.get_memory_mib(), mtail_server.get_memory_mib()
            yield (
                "Peak memory at that rate",
                f"{peaks[0]:.1f} MiB; mtail {peaks[1]:.1f} MiB",
                f"{peaks[0] / peaks[1]:.2f} of mtail",
            )


def measure_idle(directory: Path, _: Path) -> Iterator[Row]:
    with ExitStack() as stack:
        servers = []
        for count in [1, 500]:
            for index in range(count):
                container = directory / f"idle-{count}/shop_cart-{index}_11aa/manager"
                container.mkdir(parents=True)
                logs.write_lines(container / "0.log", map(logs.format_klog, logs.generate_records(index)), 100)
            pattern = directory / f"idle-{count}/*/*/*.log"
            servers += [stack.enter_context(start_ctrlog(pattern)), stack.enter_context(start_mtail(pattern))]
        time.sleep(35)
        cpu_shares = measure_cpu_shares(servers, lambda: time.sleep(30))
        yield build_comparison_row("Idle, 1 file", *cpu_shares[:2])
        yield build_comparison_row("Idle, 500 files", *cpu_shares[2:])


def measure_node(directory: Path, _: Path) -> Iterator[Row]:
    """500 containers. Five are controllers that write 20 lines a second, the rest one line every 10 s."""
    records, paths = (
        logs.generate_records(7),
        [directory / f"pods/shop_cart-{index}_11aa/manager/0.log" for index in range(500)],
    )
    for path in paths:
        path.parent.mkdir(parents=True)
    lines = 0

    def write_and_scrape(server: Server) -> None:
        nonlocal lines
        for second in range(SCRAPE_INTERVAL_SECONDS):
            for index, path in enumerate(paths):
                count = 20 if index < 5 else int(index % 10 == second % 10)
                with path.open("a") as file:
                    for record in itertools.islice(records, count):
                        record.time = time.time()
                        file.write(
                            logs.wrap_cri(record, logs.format_klog(record) if index < 5 else "GET /cart 200") + "\n"
                        )
                lines += count if index < 5 else 0
            time.sleep(1)
        server.fetch_text()

    with start_ctrlog(directory / "pods") as server:
        write_and_scrape(server)
        start_time, initial_written_bytes = time.monotonic(), server.get_written_bytes()
        # Measure for five minutes, the longest interval between state saves.
        share = statistics.mean(measure_cpu_shares([server], lambda: write_and_scrape(server))[0] for _ in range(20))
        bytes_per_hour = (server.get_written_bytes() - initial_written_bytes) / (time.monotonic() - start_time) * 3600
        check_totals_match(
            "the controllers' lines", sum_samples(server.fetch_text(), "ctrlog_source_lines_total"), lines
        )
        summary = (
            f"{share:.2%} of a core, {server.get_memory_mib():.1f} MiB, {bytes_per_hour / 1e6:.0f} MB of state an hour"
        )
        yield "A node of 500 containers, 5 of them controllers", summary, ""


def measure_duration(workload: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    workload()
    return time.perf_counter() - start_time


def measure_series(directory: Path, _: Path) -> Iterator[Row]:
    log, rules, program, state = (
        directory / "series.log",
        directory / "hits.yaml",
        directory / "hits.mtail",
        directory / "state",
    )
    rules.write_text(
        "metrics: {hits_total: {type: counter, labels: [k]}}\n"
        "rules: [{name: hit, match: {message: '^hit k=(?<k>.+)'}, record: {metric: hits_total}}]\n"
    )
    program.write_text("counter hits_total by k\n/^hit k=(?P<k>.+)/ {\n  hits_total[$k]++\n}\n")
    flags: list[str | Path] = ["--rules", rules, "--web.enable-lifecycle", log]
    with (
        log.open("ab", buffering=0) as file,
        start_ctrlog(*flags, state=state) as ctrlog_server,
        start_mtail(log, program) as mtail_server,
    ):
        file.write("".join(f"hit k=value-{index}\n" for index in range(100_000)).encode())
        for server in (ctrlog_server, mtail_server):
            server.wait_until("/metrics", lambda metrics: sum_samples(metrics, "hits_total") == 100_000, 1)

        def measure_scrape_duration(server: Server) -> float:
            # A new line makes ctrlog commit its state before it responds.
            file.write(b"hit k=value-0\n")
            return measure_duration(server.fetch_text)

        durations = [
            statistics.median(measure_scrape_duration(server) for _ in range(9))
            for server in (ctrlog_server, mtail_server)
        ]
        peaks = ctrlog_server.get_memory_mib(), mtail_server.get_memory_mib()
        yield (
            "100,000 series: a scrape",
            f"{durations[0] * 1000:.0f} ms; mtail {durations[1] * 1000:.0f} ms",
            f"1/{durations[1] / durations[0]:.1f} of mtail",
        )
        yield (
            "100,000 series: peak memory",
            f"{peaks[0]:.0f} MiB; mtail {peaks[1]:.0f} MiB",
            f"1/{peaks[1] / peaks[0]:.1f} of mtail",
        )
        yield (
            "100,000 series: a reload",
            f"{measure_duration(lambda: ctrlog_server.fetch_text('/-/reload', b'')) * 1000:.0f} ms",
            "",
        )
    start_time = time.perf_counter()
    with start_ctrlog(*flags, state=state) as ctrlog_server:
        startup_seconds = time.perf_counter() - start_time
        check_totals_match("hits after a restart", sum_samples(ctrlog_server.fetch_text(), "hits_total"), 100_018)
        yield "100,000 series: restart to ready", f"{startup_seconds * 1000:.0f} ms", ""


def measure_soak(directory: Path, _: Path) -> Iterator[Row]:
    """1,000 files, each replaced every 100 s. Runs for 15 minutes, since a removed source's series are kept for 5."""
    text = "".join(f"{logs.format_klog(record)}\n" for record in itertools.islice(logs.generate_records(6), 50))
    (directory / "soak").mkdir()
    with start_ctrlog(directory / "soak") as server:
        start_time, created_file_count = time.monotonic(), 0
        for second in range(901):
            while created_file_count < 1000 + second * 10:
                (directory / f"soak/{created_file_count}.log").write_text(f"{created_file_count}\n{text}")
                (directory / f"soak/{created_file_count - 1000}.log").unlink(missing_ok=True)
                created_file_count += 1
            if second % SCRAPE_INTERVAL_SECONDS == 0:
                metrics = server.fetch_text()
            if second % 150 == 0:
                descriptor_count = len(os.listdir(f"/proc/{server.pid}/fd"))
                source_count = metrics.count("\nctrlog_source_present")
                yield (
                    f"Minute {second / 60:g}",
                    f"{server.get_memory_mib('VmRSS'):.0f} MiB, {descriptor_count} descriptors, {source_count} sources",
                    "",
                )
            time.sleep(max(0, start_time + second + 1 - time.monotonic()))
