"""Measures `serve kube:leaders` against a mock API server whose one lease is held by a pod of a large DaemonSet."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from batch import Row
from measure import start_ctrlog, sum_samples

POD_COUNT, INIT_CONTAINER_COUNT = 2000, 6
# The last pod of the list, which a limit that ignored holders would reject.
HOLDER = f"collector-{POD_COUNT - 1}"
HOLDER_LINE = "I0301 00:00:01.000000 1 leaderelection.go:1] successfully acquired lease telemetry/collector"
# The measurement ends after this long without a log request.
SETTLE_SECONDS = 5


def build_pod(index: int) -> dict[str, object]:
    owner = {"kind": "DaemonSet", "name": "collector", "controller": True}
    terminated = {"terminated": {"finishedAt": "2024-03-01T00:00:00Z"}}
    return {
        "metadata": {"namespace": "telemetry", "name": f"collector-{index}", "ownerReferences": [owner]},
        "status": {
            "containerStatuses": [{"name": "collector", "state": {"running": {}}}],
            "initContainerStatuses": [
                {"name": f"setup-{step}", "state": terminated} for step in range(INIT_CONTAINER_COUNT)
            ],
        },
    }


class ApiServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.log_request_times: list[float] = []


class RequestHandler(BaseHTTPRequestHandler):
    server: ApiServer

    def log_message(self, format: str, *arguments: object) -> None:
        """Disables the access log."""

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.send_response(400 if "previous" in query else 200)
        self.end_headers()
        with suppress(ConnectionError):
            if url.path.endswith("/log"):
                self.server.log_request_times.append(time.monotonic())
                is_holder = f"/{HOLDER}/" in url.path and query["container"] == "collector"
                self.wfile.write(f"2024-03-01T00:00:01.000000000Z {HOLDER_LINE if is_holder else 'ready'}\n".encode())
            elif "watch" not in query:
                self.send_page(url.path, int(query.get("continue", 0)), int(query["limit"]))
            if "watch" in query or "follow" in query:
                # Blocks until the client closes the connection.
                self.rfile.read()

    def send_page(self, path: str, offset: int, limit: int) -> None:
        metadata = {"resourceVersion": "1"}
        items: list[dict[str, object]]
        if path.endswith("/leases"):
            items = [{"metadata": {"namespace": "telemetry", "name": "collector"}, "spec": {"holderIdentity": HOLDER}}]
        else:
            items = [build_pod(index) for index in range(POD_COUNT)[offset : offset + limit]]
            if offset + limit < POD_COUNT:
                metadata["continue"] = str(offset + limit)
        self.wfile.write(json.dumps({"metadata": metadata, "items": items}).encode())


@contextmanager
def start_api_server(kubeconfig: Path) -> Iterator[ApiServer]:
    with ApiServer() as server:
        config = {
            "clusters": [{"name": "bench", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "bench", "user": {}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "current-context": "bench",
        }
        kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def measure_daemonset(directory: Path, _: Path) -> Iterator[Row]:
    kubeconfig = directory / "kubeconfig"
    with (
        start_api_server(kubeconfig) as api_server,
        start_ctrlog("kube:leaders", "--kubeconfig", kubeconfig) as exporter,
    ):
        request_times = api_server.log_request_times

        def is_settled(metrics: str) -> bool:
            has_holder_line = sum_samples(metrics, "controller_lease_acquisitions_total") == 1
            return has_holder_line and time.monotonic() - request_times[-1] > SETTLE_SECONDS

        exporter.wait_until("/metrics", is_settled, 1)
        yield (
            f"One lease held by one of {POD_COUNT:,} pods with {INIT_CONTAINER_COUNT} init containers each",
            f"{len(request_times):,} log requests, {exporter.get_memory_mib():.0f} MiB",
            "",
        )
