"""The time and temporary space of `backfill`, and the time of secret masking."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from batch import Row, format_file_size
from measure import CTRLOG, Command, measure_median, measure_once

EVENT_COUNT = 60_000
CLIENT_COUNT = 100
# Each of these starts a value or an escape sequence and does not end it.
UNTERMINATED_PATTERNS = ["token=[", "token='a", "token=", "value=(", "://a:", "%25", "\\"]


def write_audit_log(path: Path, interval_seconds: float) -> None:
    with path.open("w") as log:
        for index in range(EVENT_COUNT):
            event_time = datetime.fromtimestamp(1_744_449_300 + index * interval_seconds, UTC)
            timestamp = event_time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            event = {
                "kind": "Event",
                "apiVersion": "audit.k8s.io/v1",
                "auditID": f"{index:036}",
                "stage": "ResponseComplete",
                "verb": ["get", "list", "update"][index % 3],
                "user": {"username": f"system:serviceaccount:shop:client{index % CLIENT_COUNT}"},
                "objectRef": {"resource": "pods", "namespace": "shop", "name": f"cart-{index}"},
                "responseStatus": {"code": 200},
                "requestReceivedTimestamp": timestamp,
                "stageTimestamp": timestamp,
            }
            log.write(json.dumps(event, separators=(",", ":")) + "\n")


def measure_temporary_bytes(command: Command, temporary_directory: Path) -> int:
    """The peak size of the files that `command` has open in its TMPDIR."""
    temporary_directory.mkdir(exist_ok=True)
    environment = {**os.environ, "TMPDIR": str(temporary_directory)}
    peak_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment) as child:
        while child.poll() is None:
            # The child can close a descriptor, or exit, during the listing.
            with suppress(OSError):
                descriptors = Path(f"/proc/{child.pid}/fd").iterdir()
                files = [path for path in descriptors if path.readlink().is_relative_to(temporary_directory)]
                peak_bytes = max(peak_bytes, sum(path.stat().st_size for path in files))
            time.sleep(0.002)
    return peak_bytes


def measure_backfill(directory: Path, _corpus: Path) -> Iterator[Row]:
    log = directory / "audit.log"
    for outcome, interval_seconds, expected_code in [("written", 0.5, 0), ("refused", 30, 1)]:
        write_audit_log(log, interval_seconds)
        command: Command = [CTRLOG, "backfill", log]
        measurement = measure_once(command, keep_output=False, expected_code=expected_code)
        temporary_bytes = measure_temporary_bytes(command, directory / "tmp")
        yield (
            f"`backfill`, {format_file_size(log)} of audit log, {outcome}",
            f"{measurement.cpu_seconds:.2f} CPU s, {measurement.peak_mib:.1f} MiB, {temporary_bytes / 1e6:.1f} MB in `$TMPDIR`",
            f"{measurement.cpu_seconds / measure_median(CTRLOG, 'scan', log, run_count=3).cpu_seconds:.1f} times `scan`",
        )


def measure_masking(directory: Path, _corpus: Path) -> Iterator[Row]:
    log = directory / "unterminated.log"
    cpu_seconds = []
    for line_bytes in (50_000, 200_000):
        messages = (pattern * (line_bytes // len(pattern)) for pattern in UNTERMINATED_PATTERNS * 10)
        log.write_text("".join(f"E0412 09:15:01.000000 1 a.go:{n}] {text}\n" for n, text in enumerate(messages)))
        cpu_seconds.append(measure_median(CTRLOG, "report", log, run_count=3).cpu_seconds)
    yield (
        "`report`, masking 70 lines of 200 kB with unterminated values",
        f"{cpu_seconds[1]:.2f} CPU s",
        f"{cpu_seconds[1] / cpu_seconds[0]:.1f} times lines of 50 kB",
    )
