"""CPU time of removing series, which must grow linearly with their number."""

import json
from collections.abc import Iterator
from pathlib import Path

from batch import Row
from measure import CTRLOG, check_totals_match, measure_median, sum_samples

LEASE_COUNTS = (8000, 16_000, 32_000)
RULES = """
metrics:
  renewals_total: {type: counter, labels: [lease]}
  delayed_total: {type: counter, labels: [lease]}
  interval_seconds: {type: histogram, labels: [lease]}
  peak_seconds: {type: gauge, labels: [lease]}
  holder_info: {type: gauge, labels: [lease, holder]}
rules:
  - name: renewed
    match: {message: ^renewed$}
    record:
      - {metric: renewals_total}
      - {metric: interval_seconds, value: 2}
      - {metric: peak_seconds, value: 2, keep: peak}
      - {metric: holder_info, value: 1}
  - {name: delayed, match: {message: ^renewed$}, delay: {for: 1m, by: [$lease]}, record: {metric: delayed_total}}
  - name: deleted
    match: {message: ^deleted$}
    clear: [peak_seconds, holder_info]
    remove: [renewals_total, delayed_total, interval_seconds]
"""


def format_record(message: str, index: int, holder: str = "") -> str:
    record = {"time": "2025-04-12T09:15:00Z", "level": "info", "msg": message, "lease": f"job-{index}"}
    return json.dumps(record | {"holder": holder}) + "\n"


def measure_removal(directory: Path, _: Path) -> Iterator[Row]:
    """Creates leases and deletes all but one. `holder_info` is removed by a subset of its labels."""
    rules_path, log_path = directory / "removal.yaml", directory / "removal.log"
    rules_path.write_text(RULES)
    flags: list[str | Path] = ["--builtin", "none", "--rules", rules_path, "--limit.timers", "100000"]
    cpu_seconds = []
    for lease_count in LEASE_COUNTS:
        with log_path.open("w") as log:
            log.writelines(format_record("renewed", index, "worker") for index in range(lease_count + 1))
            log.writelines(format_record("deleted", index) for index in range(lease_count))
        measurement = measure_median(CTRLOG, "scan", *flags, log_path, run_count=3)
        for metric in ("renewals_total", "delayed_total", "holder_info"):
            check_totals_match(metric, sum_samples(measurement.output, metric), 1)
        cpu_seconds.append(measurement.cpu_seconds)
    yield (
        f"Creating and deleting {' / '.join(f'{count:,}' for count in LEASE_COUNTS)} leases",
        f"{' / '.join(f'{seconds:.2f}' for seconds in cpu_seconds)} CPU s",
        f"{cpu_seconds[-1] / cpu_seconds[0]:.1f} for {LEASE_COUNTS[-1] // LEASE_COUNTS[0]} times the leases",
    )
