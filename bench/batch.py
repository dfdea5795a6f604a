"""Benchmarks on complete log files. Each yields rows of workload, measurement and ratio."""

import itertools
import json
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

import logs
from measure import (
    CTRLOG,
    MTAIL_PROGRAM,
    ROOT,
    Measurement,
    check_totals_match,
    measure_median,
    start_ctrlog,
    sum_samples,
)

Row = tuple[str, str, str]

LINE_COUNT = 500_000
LITERALS = ["renewed lease", "Throttling request", "Waited for", "reconcile complete", "Operation cannot"]
# mtail counts conflict lines and not conflicts, and parses only hive's reconciles, so neither is compared.
SHARED_METRICS = [
    f"{name}_seconds_{part}" for name in ("lease_renew_interval", "throttle_wait") for part in ("count", "sum")
]


def format_file_size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.0f} MB"


def measure_mtail(log: Path, ctrlog_result: Measurement) -> Measurement:
    mtail_result = measure_median(
        "mtail", "-progs", MTAIL_PROGRAM, "-logs", log, "-one_shot", "-one_shot_format", "prometheus", run_count=3
    )
    for name in SHARED_METRICS:
        check_totals_match(
            name, sum_samples(ctrlog_result.output, f"controller_{name}"), sum_samples(mtail_result.output, name)
        )
    return mtail_result


def measure_scan(directory: Path, corpus: Path) -> Iterator[Row]:
    ctrlog_result = measure_median(CTRLOG, "scan", corpus, run_count=9)
    mtail_result = measure_mtail(corpus, ctrlog_result)
    ripgrep_result = measure_median("rg", "-j1", "-cF", *(f"-e{literal}" for literal in LITERALS), corpus)
    summary = (
        f"{ctrlog_result.cpu_seconds:.3f} CPU s, {ctrlog_result.peak_mib:.1f} MiB; "
        f"mtail {mtail_result.cpu_seconds:.2f} s; ripgrep {ripgrep_result.cpu_seconds:.3f} s"
    )
    yield (
        f"`scan`, {format_file_size(corpus)}",
        summary,
        f"1/{mtail_result.cpu_seconds / ctrlog_result.cpu_seconds:.1f} of mtail",
    )
    cpu_samples = []
    for _ in range(5):
        with start_ctrlog(corpus) as server:
            check_totals_match(
                "records",
                *(
                    sum_samples(metrics, "controller_log_records_total")
                    for metrics in (server.fetch_text(), ctrlog_result.output)
                ),
            )
            cpu_samples.append(server.get_cpu_seconds())
    cpu_seconds = statistics.median(cpu_samples)
    yield (
        "`serve`, catching up on it",
        f"{cpu_seconds:.3f} CPU s",
        f"1/{mtail_result.cpu_seconds / cpu_seconds:.1f} of mtail",
    )

    rng = random.Random(1)
    phrases = (" ".join(rng.sample(logs.WORDS, 3)) for _ in range(500))
    rules = [
        {"name": f"r{n}", "match": {"message": rf"^{text} failed after (?<took>\S+)"}} for n, text in enumerate(phrases)
    ]
    (directory / "many.yaml").write_text(json.dumps({"rules": rules}))
    many_rules_result = measure_median(CTRLOG, "scan", "--rules", directory / "many.yaml", corpus)
    yield (
        "500 more rules",
        f"{many_rules_result.cpu_seconds:.3f} CPU s",
        f"{many_rules_result.cpu_seconds / ctrlog_result.cpu_seconds:.2f} times `scan`",
    )
    for command, run_count in [("report", 3), ("backfill", 3), ("suggest", 3), ("explain", 1)]:
        measurement = measure_median(CTRLOG, command, corpus, run_count=run_count, keep_output=False)
        yield (
            f"`{command}`",
            f"{measurement.cpu_seconds:.2f} CPU s, {measurement.peak_mib:.1f} MiB",
            f"{measurement.cpu_seconds / ctrlog_result.cpu_seconds:.1f} times `scan`",
        )

    second_log = directory / "second.log"
    # Without a distinct first line, ctrlog would skip the second log as a duplicate.
    second_log.write_bytes(b"another log\n" + corpus.read_bytes())
    two_files_result = measure_median(CTRLOG, "scan", corpus, second_log, run_count=9)
    yield (
        "Two files",
        f"{two_files_result.wall_seconds:.3f} s, against {ctrlog_result.wall_seconds:.3f} s for one",
        f"{2 * ctrlog_result.wall_seconds / two_files_result.wall_seconds:.2f} times the throughput",
    )
    second_log.unlink()


def measure_formats(directory: Path, _: Path) -> Iterator[Row]:
    records = list(itertools.islice(logs.generate_records(2), LINE_COUNT))
    log_path = logs.write_lines(directory / "format.log", map(logs.format_klog, records), LINE_COUNT)
    expected = measure_median(CTRLOG, "scan", log_path, run_count=1)
    mtail_per_byte = measure_mtail(log_path, expected).cpu_seconds / log_path.stat().st_size

    def build_row(name: str, log: Path, measurement: Measurement) -> Row:
        per_byte = measurement.cpu_seconds / log.stat().st_size
        return (
            name,
            f"{per_byte * 1e9:.2f} ns a byte, {measurement.peak_mib:.1f} MiB",
            f"1/{mtail_per_byte / per_byte:.0f} of mtail on klog",
        )

    for (name, format_record), (wrapper_suffix, wrap) in itertools.product(logs.FORMATS.items(), logs.WRAPPERS.items()):
        log = logs.write_lines(log_path, (wrap(record, format_record(record)) for record in records), LINE_COUNT)
        measurement = measure_median(CTRLOG, "scan", log)
        for metric in [*SHARED_METRICS, "conflicts_total", "reconcile_duration_seconds_sum", "log_records_total"]:
            check_totals_match(
                f"{metric} in {name}{wrapper_suffix}",
                *(sum_samples(result.output, f"controller_{metric}") for result in (measurement, expected)),
            )
        yield build_row(name + wrapper_suffix, log, measurement)

    log = logs.write_lines(
        log_path, (f"cart-{n % 3} manager {logs.format_klog(record)}" for n, record in enumerate(records)), LINE_COUNT
    )
    stern_result = measure_median(CTRLOG, "scan", log, run_count=9)
    klog_result = measure_median(
        CTRLOG, "scan", logs.write_lines(log_path, map(logs.format_klog, records), LINE_COUNT), run_count=9
    )
    check_totals_match(
        "records behind stern",
        *(sum_samples(result.output, "controller_log_records_total") for result in (stern_result, klog_result)),
    )
    yield (
        "klog of three pods, behind stern",
        f"{stern_result.cpu_seconds:.3f} CPU s",
        f"{stern_result.cpu_seconds / klog_result.cpu_seconds:.2f} times klog alone",
    )

    matching = [
        logs.format_klog(record) for record in records if (record.caller, record.message) not in logs.UNMATCHED_MESSAGES
    ]
    for name, lines, count in [
        ("Every line matches", itertools.cycle(matching), LINE_COUNT),
        ("No line matches", map(logs.format_klog, logs.generate_records(3, unmatched_only=True)), LINE_COUNT),
        ("No line has a format", (f"{record.message} for {record.fields}" for record in records), LINE_COUNT),
        ("A format from a rule file", map(logs.format_capnslog, records), LINE_COUNT),
        ("Lines of 100 KB", (f"{line} {' '.join(logs.WORDS) * 1400}" for line in matching), 1000),
    ]:
        log = logs.write_lines(log_path, lines, count)
        yield build_row(name, log, measure_median(CTRLOG, "scan", log))


def measure_scaling(directory: Path, _: Path) -> Iterator[Row]:
    small, large = (
        logs.write_lines(directory / f"{n}.log", map(logs.format_klog, logs.generate_records(4)), n)
        for n in (200_000, 2_000_000)
    )
    for command in ["scan", "report", "backfill", "suggest"]:
        small_result, large_result = (
            measure_median(CTRLOG, command, log, run_count=3, keep_output=False) for log in (small, large)
        )
        summary = (
            f"{small_result.cpu_seconds:.2f} to {large_result.cpu_seconds:.2f} CPU s, "
            f"{small_result.peak_mib:.1f} to {large_result.peak_mib:.1f} MiB"
        )
        yield (
            f"`{command}`, {format_file_size(small)} to {format_file_size(large)}",
            summary,
            f"{large_result.cpu_seconds / small_result.cpu_seconds:.1f} times the CPU",
        )
    sample = ROOT / "tests/data/controller-manager.log"
    for command, inputs in [
        ("scan", [sample]),
        ("report", [sample]),
        ("explain", [sample]),
        ("suggest", [sample]),
        ("check", []),
    ]:
        yield (
            f"`{command}`, start to end on {'the sample' if inputs else 'the packs'}",
            f"{measure_median(CTRLOG, command, *inputs).wall_seconds * 1000:.0f} ms",
            "",
        )
