#!/usr/bin/env python3
"""Writes the dashboards' JSON into the directory named by the first argument."""

import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from panels import (
    Panel,
    Statistic,
    build_dashboard,
    build_graph_panel,
    build_heatmap_panel,
    build_stat_panel,
    build_table_panel,
)


def build_increase_query(counter: str) -> str:
    """Returns a query for the exact increase of `counter`; increase() would extrapolate."""
    return f"({counter} - min_over_time({counter}[@step]))"


def build_total_statistic(
    title: str,
    metric: str,
    group_labels: str,
    unit: str = "short",
    warning_threshold: float | None = None,
    critical_threshold: float | None = None,
) -> Statistic:
    return Statistic(
        title,
        f"round(sum by ({group_labels}) (increase(controller_{metric}[@range])))",
        unit,
        warning_threshold,
        critical_threshold,
    )


def build_error_statistics(group_labels: str) -> list[Statistic]:
    failures_query = "sum without (lease) (increase(controller_lease_renew_failures_total{@source}[@range]))"
    losses_query = f"round(sum by ({group_labels}) (increase(controller_lease_losses_total{{@source}}[@range]) > 0 or {failures_query}))"
    return [
        Statistic("Leases lost", losses_query, critical_threshold=1),
        build_total_statistic("Panics", "panics_total{@source}", group_labels, critical_threshold=1),
        build_total_statistic(
            "Reconcile errors", "reconcile_errors_total{@source}", group_labels, warning_threshold=100
        ),
        build_total_statistic("RBAC denials", "forbidden_errors_total{@source}", group_labels, warning_threshold=1),
        build_total_statistic("Conflicts", "conflicts_total{@source}", group_labels, warning_threshold=500),
        build_total_statistic(
            "Time throttled", "throttle_wait_seconds_sum{@source}", group_labels, "s", warning_threshold=600
        ),
        build_total_statistic(
            "Failed watches", 'watch_errors_total{@source, reason!="expired"}', group_labels, warning_threshold=10
        ),
    ]


def aggregate_by_lease(query: str) -> str:
    """Reduces `query` to one series per lease, across all inputs that report the lease."""
    return f"max by (cluster, lease) ({query})"


def build_alert_count_query(name_pattern: str, group_labels: str = "") -> str:
    return f'count by ({group_labels}) (ALERTS{{cluster=~"$cluster", alertname=~"{name_pattern}", alertstate="firing", severity!="info"}})'


MAX_RENEW_INTERVAL = "controller_lease_longest_renew_interval_seconds{@lease}"
RENEW_PERIOD = "controller_lease_renew_period_seconds{@lease}"
LAST_RENEW_TIME = "controller_lease_last_renew_timestamp_seconds{@lease}"
LAST_CHANGE_TIME = "controller_lease_last_change_timestamp_seconds{@lease}"
ACQUISITIONS = aggregate_by_lease(build_increase_query("controller_lease_acquisitions_total{@lease}")) + " > 0"
DRIFT = aggregate_by_lease(f"{MAX_RENEW_INTERVAL} / ({RENEW_PERIOD} > 0) unless controller_lease_regular == 0")
RENEWAL_GAP = f"min by (cluster, lease) (timestamp({LAST_CHANGE_TIME}) - {LAST_CHANGE_TIME} or timestamp({LAST_RENEW_TIME}) - {LAST_RENEW_TIME})"
# The holder comes from the lease watch or the audit log, or else is the source with the latest renewal.
OBSERVED_LEASES = '(controller_lease_regular{source="leases"} or controller_lease_holder_info)'
LOGGED_HOLDERS = (
    f"({LAST_RENEW_TIME} or controller_lease_held{{@lease}} == 1) unless on (cluster, lease) {OBSERVED_LEASES}"
)
HOLDER_CANDIDATES = (
    f'controller_lease_holder_info{{@lease}} or label_replace({LOGGED_HOLDERS}, "holder", "$1", "source", "(.*)")'
)
HOLDER = f"topk by (cluster, lease) (1, max by (cluster, lease, holder) ({HOLDER_CANDIDATES}))"


def build_alert_count_panel(name_pattern: str) -> Panel:
    return build_stat_panel(
        Statistic("Alerts firing", build_alert_count_query(name_pattern), critical_threshold=1),
        "Warnings and critical alerts that are firing now.",
    )


LEASE_TABLE = build_table_panel(
    "Leases",
    "Each lease's holder, normal renew interval, and longest interval of the last 3 minutes. Drift is the longest interval divided by the normal interval.",
    [
        Statistic("", HOLDER),
        Statistic("Alerts", build_alert_count_query("ControllerLea.*", "cluster, lease"), critical_threshold=1),
        Statistic("Normal interval", aggregate_by_lease(RENEW_PERIOD), "s"),
        Statistic("Longest recent interval", aggregate_by_lease(MAX_RENEW_INTERVAL), "s"),
        Statistic("Drift", DRIFT, "suffix:×", warning_threshold=1.15, critical_threshold=2.1),
        Statistic("Since last renewal", RENEWAL_GAP, "s"),
        Statistic("Lease duration", aggregate_by_lease("controller_lease_duration_seconds{@lease}"), "s"),
    ],
)

OVERVIEW = [
    build_alert_count_panel("(Controller|Ctrlog).*"),
    build_stat_panel(
        Statistic(
            "Worst renewal drift",
            f"max(max_over_time({DRIFT}[@range:]))",
            "suffix:×",
            warning_threshold=1.15,
            critical_threshold=2.1,
        ),
        "The longest renew interval in this period, as a multiple of the normal interval.",
    ),
    *(
        build_stat_panel(statistic, f"{statistic.title} in this period.")
        for statistic in build_error_statistics("")[:4]
    ),
    build_table_panel(
        "Errors by source",
        "Errors and throttling per source in this period. Sources with neither are omitted. Click a source for details.",
        [
            Statistic(
                column.title, f"{column.query} > 0", column.unit, column.warning_threshold, column.critical_threshold
            )
            for column in build_error_statistics("cluster, source")
        ],
        links={"Reconciles and API pressure": "reconciles", "Leader election": "leader-election"},
    ),
    LEASE_TABLE,
    build_graph_panel(
        "Errors logged",
        "Error and fatal records, for the ten sources with the most.",
        "ops",
        {
            "{{source}}": (
                'topk(10, sum by (source) (rate(controller_log_records_total{@source, level=~"error|fatal"}[@step])))'
            )
        },
    ),
    build_graph_panel(
        "Warning events",
        "Kubernetes events of the type Warning that controllers logged.",
        "ops",
        {"{{reason}}": 'sum by (reason) (rate(controller_events_total{@source, event_type="Warning"}[@step]))'},
    ),
]

LEADER_ELECTION = [
    LEASE_TABLE,
    build_heatmap_panel(
        "Renew intervals",
        "Distribution of renew intervals. A healthy lease shows one horizontal band. Requires kube:leases, the audit log or -v=5.",
        "sum by (le) (max by (cluster, lease, le) (increase(controller_lease_renew_interval_seconds_bucket{@lease}[@step])))",
    ),
    build_graph_panel(
        "Renewal drift",
        "The longest renew interval of the last 3 minutes, as a multiple of the normal interval. The alert fires at 2.1.",
        "suffix:×",
        {"{{lease}}": DRIFT},
    ),
    build_graph_panel(
        "Time since the last renewal",
        "Rises while renewals are stalled, until the lease expires and another candidate acquires it.",
        "s",
        {"{{lease}}": RENEWAL_GAP},
    ),
    build_graph_panel(
        "Transitions",
        "Lease acquisitions, renewal failures that ended leadership, and logged leadership losses.",
        "none",
        {
            "acquired: {{lease}}": ACQUISITIONS,
            "failed to renew: {{lease}} in {{source}}": build_increase_query(
                "controller_lease_renew_failures_total{@lease}"
            )
            + " > 0",
            "lost: {{source}}": build_increase_query("controller_lease_losses_total{@source}") + " > 0",
        },
    ),
    build_graph_panel(
        "Lock errors",
        "Failed reads and writes of a lease.",
        "ops",
        {"{{lease}} in {{source}}": "sum by (lease, source) (rate(controller_lease_errors_total{@lease}[@step]))"},
    ),
]

RECONCILES = [
    build_graph_panel(
        "Reconcile time, median",
        "Median reconcile duration per controller.",
        "s",
        {
            "{{controller}} in {{source}}": (
                "histogram_quantile(0.5, sum by (controller, source, le) "
                "(rate(controller_reconcile_duration_seconds_bucket{@source}[@step]))) >= 0"
            )
        },
        width=8,
    ),
    build_graph_panel(
        "Reconcile time, p99",
        "99th percentile of reconcile duration per controller.",
        "s",
        {
            "{{controller}} in {{source}}": (
                "histogram_quantile(0.99, sum by (controller, source, le) "
                "(rate(controller_reconcile_duration_seconds_bucket{@source}[@step]))) >= 0"
            )
        },
        width=8,
    ),
    build_graph_panel(
        "Reconciles",
        "Reconciles that logged their duration.",
        "ops",
        {
            "{{controller}} in {{source}}": (
                "topk(20, sum by (controller, source) "
                "(rate(controller_reconcile_duration_seconds_count{@source}[@step])))"
            )
        },
        width=8,
    ),
    build_graph_panel(
        "Reconcile errors",
        "Failed reconciles, and items that were dropped from the queue.",
        "ops",
        {
            "{{controller}} in {{source}}": "topk(20, sum by (controller, source) (rate(controller_reconcile_errors_total{@source}[@step])))",
            "dropped: {{controller}} in {{source}}": "topk(20, sum by (controller, source) (rate(controller_workqueue_drops_total{@source}[@step])))",
        },
    ),
    build_graph_panel(
        "Conflicts",
        "Writes rejected with 409 Conflict because the object had changed.",
        "ops",
        {
            "{{resource}} in {{source}}": "topk(20, sum by (resource, source) (rate(controller_conflicts_total{@source}[@step])))"
        },
    ),
    build_graph_panel(
        "Throttle wait, p99",
        "99th percentile of logged waits in the client-side rate limiter.",
        "s",
        {
            "{{source}}": (
                "histogram_quantile(0.99, sum by (source, le) "
                "(rate(controller_throttle_wait_seconds_bucket{@source}[@step]))) >= 0"
            )
        },
        width=8,
    ),
    build_graph_panel(
        "Requests waiting",
        (
            "Seconds of waiting per second, which is the mean number of requests held in the client's rate "
            "limiter. Below -v=3 most waits are not logged, so the value is an underestimate."
        ),
        "none",
        {
            "{{verb}} in {{source}}": "topk(20, sum by (verb, source) (rate(controller_throttle_wait_seconds_sum{@source}[@step])))"
        },
        width=8,
    ),
    build_graph_panel(
        "Server-side throttling",
        "HTTP 429 responses. Responses that client-go retries automatically are logged only from -v=4.",
        "ops",
        {"{{source}}": "topk(20, sum by (source) (rate(controller_server_throttles_total{@source}[@step]))) > 0"},
        width=8,
    ),
    build_graph_panel(
        "Failed lists and watches",
        "Failed list and watch requests by reason. An expired resource version needs no action.",
        "ops",
        {
            "{{reason}} in {{source}}": "topk(20, sum by (reason, source) (rate(controller_watch_errors_total{@source}[@step])))"
        },
        width=8,
    ),
    build_graph_panel(
        "RBAC denials",
        "Requests that RBAC denied.",
        "ops",
        {
            "{{verb}} {{resource}} in {{source}}": (
                "topk(20, sum by (verb, resource, source) (rate(controller_forbidden_errors_total{@source}[@step])))"
            )
        },
        width=8,
    ),
    build_graph_panel(
        "API server time, p99",
        "99th percentile of request duration from the API server's log, excluding watches.",
        "s",
        {
            "{{verb}}": (
                "histogram_quantile(0.99, sum by (verb, le) "
                "(rate(controller_apiserver_request_duration_seconds_bucket{@source}[@step]))) >= 0"
            )
        },
        width=8,
    ),
]

EXPORTER = [
    build_alert_count_panel("Ctrlog.*"),
    build_stat_panel(
        Statistic("Sources", "sum(ctrlog_source_present{@source})"), "Logs and watches that are being followed."
    ),
    build_stat_panel(
        Statistic("Exporters up", "count(ctrlog_build_info{@exporter})"), "Exporters whose last scrape succeeded."
    ),
    build_stat_panel(
        Statistic(
            "Exporters down",
            "sum((1 - up{@exporter}) and on (job, instance) last_over_time(ctrlog_build_info[@range]))",
            critical_threshold=1,
        ),
        "Exporters that were seen in this period and whose last scrape failed.",
    ),
    build_stat_panel(
        Statistic("Failed reloads", "sum(1 - ctrlog_config_last_reload_successful{@exporter})", critical_threshold=1),
        "Exporters that are using their previous rules because a reload failed.",
    ),
    build_stat_panel(
        Statistic("Sources catching up", "sum(1 - ctrlog_source_caught_up{@source})", critical_threshold=1),
        "Sources whose metrics are withheld until their existing log has been read.",
    ),
    build_graph_panel(
        "Lines read",
        "The ten busiest sources.",
        "ops",
        {"{{source}}": "topk(10, sum by (source) (rate(ctrlog_source_lines_total{@source}[@step])))"},
    ),
    build_graph_panel(
        "Unread bytes",
        "Bytes written but not yet read, for the ten sources with the largest backlog.",
        "bytes",
        {"{{source}}": "topk(10, ctrlog_source_behind_bytes{@source})"},
    ),
    build_graph_panel(
        "Rule matches",
        "Events that each rule matched.",
        "ops",
        {"{{rule}}": "sum by (rule) (rate(ctrlog_rule_matches_total{@exporter}[@step])) > 0"},
    ),
    build_graph_panel(
        "Limit hits and errors",
        "Input rejected by a --limit flag, skipped values, read errors and state save errors.",
        "ops",
        {
            "limit: {{limit}}": "sum by (limit) (rate(ctrlog_limit_hits_total{@exporter}[@step]))",
            "skipped: {{reason}}": "sum by (reason) (rate(ctrlog_values_skipped_total{@exporter}[@step]))",
            "read errors": "sum(rate(ctrlog_source_errors_total{@source}[@step]))",
            "save errors": "sum(rate(ctrlog_state_save_errors_total{@exporter}[@step]))",
        },
    ),
    build_graph_panel(
        "CPU",
        "The share of one core that each exporter uses.",
        "percentunit",
        {"{{instance}}": "rate(process_cpu_seconds_total{@exporter}[@step]) and on (job, instance) ctrlog_build_info"},
        width=8,
    ),
    build_graph_panel(
        "Memory",
        "Resident memory.",
        "bytes",
        {"{{instance}}": "process_resident_memory_bytes{@exporter} and on (job, instance) ctrlog_build_info"},
        width=8,
    ),
    build_graph_panel(
        "Series",
        "Series stored by each exporter. A histogram counts as one series.",
        "short",
        {"{{instance}}": "ctrlog_series{@exporter}"},
        width=8,
    ),
]


def build_request_rate_query(group_labels: str, extra_matchers: str = "") -> str:
    return f"topk(10, sum by ({group_labels}) (rate(controller_api_requests_total{{@source{extra_matchers}}}[@step])))"


def build_resource_queries(counter: str) -> dict[str, str]:
    rate = f"rate(controller_api_{counter}_total{{@source}}[@step])"
    return {"{{client}}: {{resource}}": f"topk(10, sum by (client, resource) ({rate}))"}


CLIENT_COLUMNS = [
    build_total_statistic("Requests", "api_requests_total{@source}", "cluster, client"),
    build_total_statistic("Denied", 'api_requests_total{@source, code="403"}', "cluster, client", warning_threshold=1),
    build_total_statistic(
        "Throttled", 'api_requests_total{@source, code="429"}', "cluster, client", warning_threshold=1
    ),
    build_total_statistic("Failed", 'api_requests_total{@source, code=~"5.."}', "cluster, client", warning_threshold=1),
    build_total_statistic("Conflicts", "api_conflicts_total{@source}", "cluster, client", warning_threshold=500),
    build_total_statistic(
        "Repeated writes", "api_repeated_writes_total{@source}", "cluster, client", warning_threshold=100
    ),
    build_total_statistic("Deprecated", "api_deprecated_requests_total{@source}", "cluster, client"),
]
LATENCY = "sum by (client, le) (rate(controller_api_request_duration_seconds_bucket{@source}[@step]))"

CLIENTS = [
    build_table_panel("Clients", "API requests per client in this period. Requires the audit log.", CLIENT_COLUMNS),
    build_graph_panel(
        "Requests", "The ten busiest clients.", "reqps", {"{{client}}": build_request_rate_query("client")}
    ),
    build_graph_panel(
        "Slowest requests",
        "99th percentile of request duration for the ten slowest clients, excluding watches.",
        "s",
        {"{{client}}": f"topk(10, histogram_quantile(0.99, {LATENCY}) > 0)"},
    ),
    build_graph_panel(
        "Denied",
        "Requests answered with 403.",
        "reqps",
        {"{{client}}: {{verb}} {{resource}}": build_request_rate_query("client, verb, resource", ', code="403"')},
    ),
    build_graph_panel(
        "Throttled",
        "Requests answered with 429.",
        "reqps",
        {"{{client}}": build_request_rate_query("client", ', code="429"')},
    ),
    build_graph_panel(
        "Conflicts",
        "Writes rejected with 409 Conflict because the object had changed.",
        "reqps",
        build_resource_queries("conflicts"),
    ),
    build_graph_panel(
        "Hot loops",
        "Writes to the same object in excess of 30 per minute.",
        "reqps",
        build_resource_queries("repeated_writes"),
    ),
]

DASHBOARDS = [
    ("overview", "Overview", "Alerts, errors and lease status of all controllers.", OVERVIEW),
    ("leader-election", "Leader election", "Lease renew intervals, drift and leader changes.", LEADER_ELECTION),
    ("reconciles", "Reconciles and API pressure", "Reconcile durations and errors, and API server load.", RECONCILES),
    ("api-clients", "API clients", "Denials, throttling, conflicts and hot loops per API client.", CLIENTS),
    ("exporter", "Exporter", "ctrlog's own throughput, backlog, errors and resource use.", EXPORTER),
]

if __name__ == "__main__":
    for uid, title, description, panels in DASHBOARDS:
        text = JSONEncoder(indent=1, sort_keys=True).encode(
            build_dashboard(uid, title, description, ACQUISITIONS, panels)
        )
        Path(sys.argv[1], f"{uid}.json").write_text(text + "\n")
