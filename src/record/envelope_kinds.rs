//! The JSON paths of the log line, timestamp and writer for each log shipper, store and cloud.

/// Alternative JSON paths. The first path with a value is used.
type JsonPaths = &'static [&'static str];

/// The JSON paths of one envelope format.
pub(super) struct EnvelopeFormat {
    /// Paths that distinguish the envelope from an application record. If empty, a value at
    /// `line_paths` is sufficient.
    pub(super) marker_paths: JsonPaths,
    pub(super) line_paths: JsonPaths,
    pub(super) time_paths: JsonPaths,
    /// The paths of the namespace, pod and container names, in that order.
    pub(super) pod_paths: [JsonPaths; 3],
    /// Other fields that identify the writer.
    pub(super) writer_paths: [JsonPaths; 2],
    pub(super) process_id_paths: JsonPaths,
}

const EMPTY_FORMAT: EnvelopeFormat = EnvelopeFormat {
    marker_paths: &[],
    line_paths: &[],
    time_paths: &[],
    pod_paths: [&[]; 3],
    writer_paths: [&[]; 2],
    process_id_paths: &[],
};
const KUBERNETES_POD_PATHS: [JsonPaths; 3] = [
    &["kubernetes.namespace_name", "kubernetes.namespace"],
    &["kubernetes.pod_name", "kubernetes.pod.name"],
    &["kubernetes.container_name", "kubernetes.container.name"],
];

/// The supported envelope formats. The first matching format is used.
pub(super) const ENVELOPE_FORMATS: [EnvelopeFormat; 10] = [
    // journalctl -o json
    EnvelopeFormat {
        line_paths: &["MESSAGE"],
        time_paths: &["__REALTIME_TIMESTAMP"],
        writer_paths: [&["_HOSTNAME"], &["SYSLOG_IDENTIFIER", "_COMM"]],
        process_id_paths: &["_PID"],
        ..EMPTY_FORMAT
    },
    // Filebeat
    EnvelopeFormat {
        marker_paths: &["kubernetes.pod.name"],
        line_paths: &["message"],
        time_paths: &["@timestamp"],
        pod_paths: KUBERNETES_POD_PATHS,
        ..EMPTY_FORMAT
    },
    // Fluent Bit, Fluentd and Vector
    EnvelopeFormat {
        marker_paths: &["kubernetes", "kubernetes.pod_name"],
        line_paths: &["log", "message"],
        time_paths: &["time", "@timestamp", "timestamp", "date"],
        pod_paths: KUBERNETES_POD_PATHS,
        ..EMPTY_FORMAT
    },
    // Elasticsearch's hits
    EnvelopeFormat { line_paths: &["_source"], ..EMPTY_FORMAT },
    // CloudWatch
    EnvelopeFormat {
        marker_paths: &["@message", "logStreamName", "@logStream", "eventId", "ingestionTime"],
        line_paths: &["message", "@message"],
        time_paths: &["timestamp", "@timestamp"],
        writer_paths: [&["logStreamName", "@logStream"], &[]],
        ..EMPTY_FORMAT
    },
    // Google Cloud Logging
    EnvelopeFormat {
        line_paths: &["textPayload", "jsonPayload", "jsonPayload.message"],
        time_paths: &["timestamp"],
        pod_paths: [
            &["resource.labels.namespace_name"],
            &["resource.labels.pod_name"],
            &["resource.labels.container_name"],
        ],
        writer_paths: [&["resource.labels.component_name"], &[]],
        ..EMPTY_FORMAT
    },
    // Azure's diagnostic settings
    EnvelopeFormat {
        line_paths: &["properties.log"],
        time_paths: &["time"],
        pod_paths: [&[], &["properties.pod"], &[]],
        ..EMPTY_FORMAT
    },
    // Azure's Log Analytics
    EnvelopeFormat {
        marker_paths: &["TimeGenerated", "TimeGenerated [UTC]"],
        line_paths: &["LogMessage", "LogEntry", "Message", "log_s"],
        time_paths: &["TimeGenerated", "TimeGenerated [UTC]"],
        pod_paths: [&["PodNamespace"], &["PodName", "pod_s"], &["ContainerName"]],
        ..EMPTY_FORMAT
    },
    // Loki and Grafana
    EnvelopeFormat {
        marker_paths: &["labels", "fields", "timestamp", "tsNs", "Time"],
        line_paths: &["line", "Line"],
        time_paths: &["tsNs", "timestamp", "Time"],
        pod_paths: [
            &["labels.namespace", "fields.namespace", "namespace"],
            &["labels.pod", "fields.pod", "pod"],
            &["labels.container", "fields.container", "container"],
        ],
        ..EMPTY_FORMAT
    },
    // Any other shipper
    EnvelopeFormat {
        line_paths: &["log"],
        time_paths: &["time", "@timestamp", "timestamp", "ts", "date"],
        pod_paths: [&["namespace"], &["pod"], &["container"]],
        ..EMPTY_FORMAT
    },
];

/// For each batch format, the path of the envelope array and a marker path that distinguishes the
/// batch from an application record.
pub(super) const BATCH_FORMATS: [(&str, &str); 7] = [
    ("logEvents", "logStream"),
    ("events", "events.0.message"),
    ("records", "records.0.properties"),
    ("items", "items.0.auditID"),
    ("hits.hits", "hits.hits.0._source"),
    ("data.result", "data.result.0.stream"),
    ("results", "results.0.0.field"),
];
