#!/usr/bin/env python3
"""Measures ctrlog on a temporary cluster, which tests/real/node.sh starts, and prints a Markdown table."""

import http.client
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from batch import Row
from live import SCRAPE_INTERVAL_SECONDS, measure_cpu_shares
from measure import ROOT, Server, check_totals_match, start_ctrlog, sum_samples

LEASE_COUNT, POD_COUNT, WRITER_COUNT, RENEWAL_COUNT = 500, 50, 10, 30


def scrape_periodically(server: Server, seconds: int) -> None:
    for _ in range(seconds // SCRAPE_INTERVAL_SECONDS):
        time.sleep(SCRAPE_INTERVAL_SECONDS)
        server.fetch_text()


def renew_leases(lease_indexes: range) -> None:
    kubeconfig = Path(os.environ["KUBECONFIG"])
    (address,), (token,) = (
        re.findall(f'{key}: "(?:https://)?(.*?)"', kubeconfig.read_text()) for key in ("server", "token")
    )
    api = http.client.HTTPSConnection(
        address, context=ssl.create_default_context(cafile=kubeconfig.with_name("tls.crt"))
    )
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/apply-patch+yaml"}
    start_time = time.monotonic()
    for request_index, lease_index in enumerate(
        lease_index for _ in range(RENEWAL_COUNT + 1) for lease_index in lease_indexes
    ):
        time.sleep(max(0, start_time + request_index * 2 / len(lease_indexes) - time.monotonic()))
        spec = {
            "holderIdentity": f"pod-{lease_index}_7f3a",
            "leaseDurationSeconds": 15,
            "renewTime": f"{datetime.now(UTC):%FT%T.%fZ}",
        }
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": f"l{lease_index}"},
            "spec": spec,
        }
        api.request(
            "PATCH",
            f"/apis/coordination.k8s.io/v1/namespaces/default/leases/l{lease_index}?fieldManager=bench",
            json.dumps(lease),
            headers,
        )
        api.getresponse().read()


def measure_leases() -> Iterator[Row]:
    with start_ctrlog("kube:leases") as server, ThreadPoolExecutor(WRITER_COUNT) as pool:
        server.wait_until("/metrics", lambda metrics: sum_samples(metrics, "ctrlog_source_connected") == 1, 0.2)
        writer_results = pool.map(
            renew_leases, [range(writer_index, LEASE_COUNT, WRITER_COUNT) for writer_index in range(WRITER_COUNT)]
        )
        (share,) = measure_cpu_shares([server], lambda: scrape_periodically(server, RENEWAL_COUNT * 2))
        list(writer_results)
        time.sleep(1)
        check_totals_match(
            "renewals", sum_samples(server.fetch_text(), "controller_lease_renewals_total"), LEASE_COUNT * RENEWAL_COUNT
        )
        yield (
            f"{LEASE_COUNT} leases, each renewed every 2 s",
            f"{share:.2%} of a core, {server.get_memory_mib():.0f} MiB",
            "",
        )


def measure_pods(start_pod: list[str]) -> Iterator[Row]:
    line = "I0412 09:15:00.000000 1 leaderelection.go:1] successfully acquired lease a/b"
    for index in range(POD_COUNT):
        subprocess.run([*start_pod, f"quiet-{index}", f"echo '{line}'; sleep 9999"], check=True, capture_output=True)
    with start_ctrlog("kube:pods/default") as server:
        server.wait_until("/metrics", lambda metrics: sum_samples(metrics, "ctrlog_source_connected") == POD_COUNT, 1)
        (share,) = measure_cpu_shares([server], lambda: scrape_periodically(server, 60))
        check_totals_match("lines", sum_samples(server.fetch_text(), "controller_lease_acquisitions_total"), POD_COUNT)
        yield f"{POD_COUNT} quiet pods through the API", f"{share:.2%} of a core, {server.get_memory_mib():.0f} MiB", ""


def main() -> None:
    node = ["bash", str(ROOT / "tests/real/node.sh")]
    if sys.argv[1:2] == ["--inside"]:
        for row in [*measure_leases(), *measure_pods([*node, "pod", sys.argv[2]])]:
            print(f"| {' | '.join(row)} |")
        return
    subprocess.run(["cargo", "build", "--release", "--locked", "--quiet"], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory() as state:
        subprocess.run([*node, "up", state, "/usr/bin"], check=True, stdout=subprocess.DEVNULL)
        try:
            subprocess.run([*node, "run", state, sys.executable, __file__, "--inside", state], check=True)
        finally:
            subprocess.run([*node, "down", state], check=True)


if __name__ == "__main__":
    main()
