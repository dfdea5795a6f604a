"""Time and memory for malicious and worst-case input."""

import itertools
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import logs
from batch import Row
from live import measure_duration
from measure import CTRLOG, check_totals_match, measure_once, start_ctrlog, sum_samples

RULES = """
metrics:
  took_seconds: {type: histogram, labels: [k]}
rules:
  - {name: took, match: {message: '^took k=(?<k>.+)'}, record: {metric: took_seconds, value: 1}}
  - {name: begun, match: {message: 'begun k=(?<k>.+)'}}
  - {name: done, match: {message: 'done k=(?<k>.+)'}, record: {metric: took_seconds, value: {since: begun, by: [$k]}}}
"""


def measure_bounds(directory: Path, _: Path) -> Iterator[Row]:
    (directory / "rules.yaml").write_text(RULES)
    for benchmark in [measure_scrape_memory, measure_timer_memory, measure_compressed_rotation, measure_rejections]:
        yield from benchmark(directory)


def measure_scrape_memory(directory: Path) -> Iterator[Row]:
    for histogram_count, client_count in [(100_000, 0), (5000, 40)]:
        log = logs.write_lines(
            directory / "took.log", (f"took k=value-{n}" for n in range(histogram_count)), histogram_count
        )
        with start_ctrlog("--rules", directory / "rules.yaml", log) as server, ExitStack() as stack:
            for _ in range(client_count):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
                client.sendall(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")
                time.sleep(0.05)
            check_totals_match("histograms", sum_samples(server.fetch_text(), "took_seconds_count"), histogram_count)
            workload = f"{client_count} stalled clients on" if client_count else "A plain page of"
            yield f"{workload} {histogram_count:,} histograms", f"{server.get_memory_mib():.0f} MiB", ""


def measure_timer_memory(directory: Path) -> Iterator[Row]:
    (directory / "spans").mkdir()
    for source in range(100):
        lines = (f"I0412 09:15:00.000000 1 a.go:1] begun k={source}-{n}" for n in itertools.count())
        logs.write_lines(directory / f"spans/{source}.log", lines, 19_000)
    with start_ctrlog("--rules", directory / "rules.yaml", directory / "spans") as server:
        check_totals_match("lines", sum_samples(server.fetch_text(), "ctrlog_source_lines_total"), 1_900_000)
        yield "100 sources with 19,000 open spans each", f"{server.get_memory_mib():.0f} MiB", ""


def measure_compressed_rotation(directory: Path) -> Iterator[Row]:
    log = logs.write_lines(directory / "a.log", map(logs.format_klog, logs.generate_records(7)), 500_000)
    text = log.read_bytes()
    with log.open("ab") as file:
        file.writelines(itertools.repeat(text, 19))
    with start_ctrlog(log) as server:
        log.rename(directory / "a.log.1")
        log.touch()
        durations = []
        with subprocess.Popen(["gzip", "-1", directory / "a.log.1"]) as gzip:
            while gzip.poll() is None:
                durations.append(measure_duration(server.fetch_text))
                time.sleep(0.5)
        durations += [measure_duration(server.fetch_text) for _ in range(3)]
        check_totals_match("records", sum_samples(server.fetch_text(), "controller_log_records_total"), 10_000_000)
        yield (
            f"The slowest scrape while gzip packs {len(text) * 20 / 1e9:.0f} GB",
            f"{max(durations) * 1000:.0f} ms",
            "",
        )


def measure_rejections(directory: Path) -> Iterator[Row]:
    nested = "".join(f"  - &a{n} {{unless: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 9))
    labels = ",".join(f"l{n}" for n in range(100_000))
    patterns = "".join(f"- {{name: r{n}, match: {{message: '(?u)\\w{{50}}{n}'}}}}\n" for n in range(1000))
    for name, text in [
        ("nested aliases", f"rules:\n- name: r\n  match:\n  - &a0 {{message: a}}\n{nested}"),
        ("100,000 labels", f"metrics: {{m_total: {{type: counter, labels: [{labels}]}}}}"),
        ("1,000 large patterns", f"rules:\n{patterns}"),
    ]:
        (directory / "bad.yaml").write_text(text)
        measurement = measure_once([CTRLOG, "check", directory / "bad.yaml"], keep_output=False, expected_code=2)
        yield f"Refusing a rule file of {name}", f"{measurement.wall_seconds:.2f} s, {measurement.peak_mib:.0f} MiB", ""
    renewal = '{{"level":"info","ts":{}.5,"msg":"successfully renewed lease a/b"}}'
    log = logs.write_lines(
        directory / "sparse.log", (renewal.format(1_600_000_000 + n * 18_000) for n in range(3000)), 3000
    )
    measurement = measure_once([CTRLOG, "backfill", log], keep_output=False, expected_code=1)
    yield "Refusing a `backfill` of 13 GB", f"{measurement.wall_seconds:.2f} s, {measurement.peak_mib:.0f} MiB", ""
