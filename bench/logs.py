"""Seeded logs shaped like a busy controller's, in each format and wrapper."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

START_TIMESTAMP = 1_744_449_300.0
WORDS = ["cart", "till", "stock", "shelf", "order", "price", "basket", "coupon", "refund", "parcel", "depot", "courier"]
UNMATCHED_MESSAGES = [
    ("endpoints_controller.go:481", "Endpoints are equal, skipping update"),
    ("graph_builder.go:728", "GraphBuilder process object"),
    ("controller_utils.go:238", "Lowered expectations"),
    ("replica_set.go:562", "Pod updated"),
    ("disruption.go:523", "No matching PodDisruptionBudget for pod"),
    ("reflector.go:946", "Watch close"),
    ("deployment_controller.go:599", "Started syncing deployment"),
    ("resource_quota_monitor.go:371", "QuotaMonitor process object"),
]


@dataclass
class Record:
    time: float
    caller: str
    message: str
    fields: dict[str, str] = field(default_factory=dict)
    is_error: bool = False


def generate_records(seed: int, unmatched_only: bool = False) -> Iterator[Record]:
    """Yields 185 records per second of log time. One in eight matches a rule, as at -v=5."""
    rng = random.Random(seed)
    time = next_renewal_time = START_TIMESTAMP
    while True:
        time += rng.expovariate(185)
        name = f"{rng.choice(WORDS)}-{rng.getrandbits(32):x}"
        key = f"{rng.choice(WORDS)}/{name}"
        duration = f"{rng.uniform(50, 999):.6f}ms"
        random_fraction = 1.0 if unmatched_only else rng.random()
        if time > next_renewal_time and not unmatched_only:
            next_renewal_time = time + 2
            yield Record(time, "leaderelection.go:293", "successfully renewed lease shop/cart-lock")
        elif random_fraction < 0.075:
            fields = {"logger": "deployment-controller", "deployment": key, "duration": duration}
            yield Record(time, "deployment_controller.go:601", "Finished syncing deployment", fields)
        elif random_fraction < 0.12:
            reason = "due to client-side throttling, not priority and fairness"
            url = f"https://192.0.2.1:443/api/v1/namespaces/shop/pods/{name}"
            yield Record(time, "request.go:629", f"Waited for {duration} {reason}, request: GET:{url}")
        elif random_fraction < 0.123:
            error = f'Operation cannot be fulfilled on deployments.apps "{name}": the object has been modified'
            fields = {"deployment": key, "err": error}
            yield Record(time, "deployment_controller.go:512", "Error syncing deployment", fields, True)
        else:
            caller, message = rng.choice(UNMATCHED_MESSAGES)
            fields = {"logger": f"{rng.choice(WORDS)}-controller", "pod": key}
            fields |= {word: f"{rng.getrandbits(64):x}" for word in rng.sample(WORDS, rng.randrange(6))}
            yield Record(time, caller, message, fields)


def format_timestamp(record: Record, time_format: str) -> str:
    return datetime.fromtimestamp(record.time, UTC).strftime(time_format)


def encode_compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def format_klog(record: Record) -> str:
    pairs = "".join(f" {key}={encode_compact_json(value)}" for key, value in record.fields.items())
    text = f'"{record.message}"{pairs}' if pairs else record.message
    return f"{'E' if record.is_error else 'I'}{format_timestamp(record, '%m%d %H:%M:%S.%f')}       1 {record.caller}] {text}"


def format_kubernetes_json(record: Record) -> str:
    header = {"ts": round(record.time * 1000, 3), "caller": f"pkg/{record.caller}", "msg": record.message}
    return encode_compact_json(header | ({} if record.is_error else {"v": 4}) | record.fields)


def format_zap(record: Record) -> str:
    level = "error" if record.is_error else "info"
    header = {"level": level, "ts": format_timestamp(record, "%Y-%m-%dT%H:%M:%S.%fZ"), "caller": f"pkg/{record.caller}"}
    return encode_compact_json(header | {"msg": record.message} | record.fields)


def format_capnslog(record: Record) -> str:
    text = " ".join([record.message, *record.fields.values()])
    return f"{format_timestamp(record, '%Y-%m-%d %H:%M:%S.%f')} {'E' if record.is_error else 'I'} | op-cart: {text}"


def wrap_cri(record: Record, line: str) -> str:
    return f"{format_timestamp(record, '%Y-%m-%dT%H:%M:%S.%f')}123Z stderr F {line}"


def wrap_docker(record: Record, line: str) -> str:
    return encode_compact_json(
        {"log": line + "\n", "stream": "stderr", "time": format_timestamp(record, "%Y-%m-%dT%H:%M:%S.%f123Z")}
    )


FORMATS: dict[str, Callable[[Record], str]] = {
    "klog": format_klog,
    "Kubernetes JSON": format_kubernetes_json,
    "zap": format_zap,
}
WRAPPERS: dict[str, Callable[[Record, str], str]] = {
    "": lambda _, line: line,
    " in CRI": wrap_cri,
    " in Docker": wrap_docker,
}


def write_lines(path: Path, lines: Iterator[str], count: int) -> Path:
    with path.open("w") as file:
        file.writelines(line + "\n" for _, line in zip(range(count), lines))
    return path
