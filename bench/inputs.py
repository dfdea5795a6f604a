"""Benchmarks on audit logs, archives, exports and directories."""

import csv
import gzip
import itertools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import logs
from batch import Row, format_file_size
from measure import CTRLOG, check_totals_match, measure_median, sum_samples

# Computes request counts and durations per client, and lease intervals. Prints the request count and CPU seconds.
DUCKDB_SCRIPT = """
import duckdb, sys, time
started = time.process_time()
duckdb.sql("set threads = 1")
rows = duckdb.execute('''
  with done as materialized (
    from read_ndjson(?, columns = {
      stage: 'text', verb: 'text', user: 'struct(username text)', responseStatus: 'struct(code int, reason text)',
      objectRef: 'struct(resource text, namespace text, name text)',
      requestReceivedTimestamp: 'timestamp', stageTimestamp: 'timestamp'})
    where stage = 'ResponseComplete')
  select sum(requests), sum(took), (
    select count(gap) from (
      select stageTimestamp - lag(stageTimestamp) over (partition by objectRef order by stageTimestamp) gap
      from done where objectRef.resource = 'leases' and verb = 'update' and responseStatus.code = 200))
  from (
    select count(*) requests, sum(epoch(stageTimestamp - requestReceivedTimestamp)) took
    from done group by done.user, verb, responseStatus)''', [sys.argv[1]]).fetchall()
print(rows[0][0], time.process_time() - started)
"""


def measure_audit(_directory: Path, _corpus: Path) -> Iterator[Row]:
    log = Path(os.environ["AUDIT_LOG"])
    ctrlog_result = measure_median(CTRLOG, "scan", log, run_count=9)
    duckdb_result = measure_median(sys.executable, "-c", DUCKDB_SCRIPT, log, run_count=9)
    requests, cpu_seconds = map(float, duckdb_result.output.split()[-2:])
    check_totals_match("requests", sum_samples(ctrlog_result.output, "controller_api_requests_total"), requests)
    yield (
        f"`scan`, {format_file_size(log)} of audit log",
        f"{ctrlog_result.cpu_seconds:.2f} CPU s, {ctrlog_result.peak_mib:.1f} MiB; DuckDB {cpu_seconds:.2f} s, {duckdb_result.peak_mib:.0f} MiB",
        f"{ctrlog_result.cpu_seconds / cpu_seconds:.2f} of DuckDB",
    )


def measure_packaging(directory: Path, _: Path) -> Iterator[Row]:
    lines = [logs.format_klog(record).rstrip("\n") for record in itertools.islice(logs.generate_records(3), 300_000)]
    (directory / "plain.log").write_text("\n".join(lines) + "\n")
    plain = measure_median(CTRLOG, "scan", directory / "plain.log")
    (directory / "packed.log.gz").write_bytes(gzip.compress((directory / "plain.log").read_bytes(), 6))
    events = [{"logStreamName": "cart", "message": line} for line in lines]
    (directory / "lines.json").write_text("".join(json.dumps(event) + "\n" for event in events))
    (directory / "document.json").write_text(json.dumps({"events": events}, indent=2))
    with (directory / "table.csv").open("w") as table:
        csv.writer(table).writerows([["@logStream", "@message"], *(["cart", line] for line in reversed(lines))])
    for name, file in [
        ("gzip", "packed.log.gz"),
        ("An envelope on each line", "lines.json"),
        ("One JSON document", "document.json"),
        ("CSV, newest first", "table.csv"),
    ]:
        measurement = measure_median(CTRLOG, "scan", directory / file, run_count=3)
        check_totals_match(
            name,
            *(
                sum_samples(result.output, "controller_lease_renew_interval_seconds_sum")
                for result in (measurement, plain)
            ),
        )
        summary = (
            f"{measurement.cpu_seconds:.2f} CPU s in {measurement.wall_seconds:.2f} s, {measurement.peak_mib:.0f} MiB"
        )
        yield (
            f"{name}, {format_file_size(directory / file)}",
            summary,
            f"{measurement.cpu_seconds / plain.cpu_seconds:.1f} times the plain log",
        )

    (directory / "many").mkdir()
    for index in range(300):
        logs.write_lines(directory / "many" / f"{index}.log", map(logs.format_klog, logs.generate_records(index)), 5000)
    one_core_result, two_core_result = (
        measure_median("taskset", "-c", cores, CTRLOG, "report", directory / "many", run_count=3)
        for cores in ("0", "0,1")
    )
    summary = (
        f"{two_core_result.wall_seconds:.2f} s on two cores, {two_core_result.peak_mib:.0f} MiB; "
        f"{one_core_result.wall_seconds:.2f} s on one"
    )
    yield (
        "`report` on 300 logs",
        summary,
        f"{one_core_result.wall_seconds / two_core_result.wall_seconds:.2f} times as fast",
    )
