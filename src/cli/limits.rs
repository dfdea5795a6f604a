//! The `--limit.*` flags.

use clap::Args;

use crate::limits::Limits;

/// Declares a flag for each field of [`Limits`], with that field's default.
macro_rules! limit_flags {
    ($($field:ident: $type:ty, $flag:literal, $variable:literal, $help:literal;)*) => {
        #[derive(Args, Clone, Copy)]
        #[command(next_help_heading = "Limits")]
        pub struct LimitFlags {
            $(
                #[arg(long = $flag, env = $variable, value_name = "N", help = $help)]
                #[arg(default_value_t = Limits::DEFAULT.$field)]
                $field: $type,
            )*
        }

        impl From<LimitFlags> for Limits {
            fn from(flags: LimitFlags) -> Self {
                Self { $($field: flags.$field),* }
            }
        }
    };
}

limit_flags! {
    line_bytes: usize, "limit.line-bytes", "CTRLOG_LIMIT_LINE_BYTES",
        "Maximum line length in bytes; a longer line is skipped";
    record_bytes: usize, "limit.record-bytes", "CTRLOG_LIMIT_RECORD_BYTES",
        "Maximum size in bytes of a record joined from fragments or lines; a larger record is skipped";
    json_depth: usize, "limit.json-depth", "CTRLOG_LIMIT_JSON_DEPTH",
        "Maximum nesting depth of a field's value; parsing of a record's fields stops at a deeper value";
    label_bytes: usize, "limit.label-bytes", "CTRLOG_LIMIT_LABEL_BYTES",
        "Maximum label value length in bytes; a longer value is truncated";
    series_per_metric: usize, "limit.series-per-metric", "CTRLOG_LIMIT_SERIES_PER_METRIC",
        "Maximum series per metric and source; further label sets are recorded in the metric's overflow series";
    series: usize, "limit.series", "CTRLOG_LIMIT_SERIES",
        "Maximum series in total; further label sets are recorded in overflow series";
    timers: usize, "limit.timers", "CTRLOG_LIMIT_TIMERS",
        "Maximum pending timers, or events stored by `once`, per rule and source; the oldest are evicted";
    timers_in_all: usize, "limit.timers-in-all", "CTRLOG_LIMIT_TIMERS_IN_ALL",
        "Maximum pending timers and `once` events across all rules and sources; at the limit, rules with many entries evict their oldest entries";
    over_keys: usize, "limit.over-keys", "CTRLOG_LIMIT_OVER_KEYS",
        "Maximum keys within the window of one rule's `over` in one source; the oldest are evicted";
    writers: usize, "limit.writers", "CTRLOG_LIMIT_WRITERS",
        "Maximum writers identified by line prefixes in one stream; further writers share one source";
    open_files: usize, "limit.open-files", "CTRLOG_LIMIT_OPEN_FILES",
        "Maximum log files kept open; other files are reopened for each read";
    pod_streams: usize, "limit.pod-streams", "CTRLOG_LIMIT_POD_STREAMS",
        "Maximum container logs read through the Kubernetes API; applies separately to running and terminated containers; lease holders have priority";
    reconnections: u32, "limit.reconnections", "CTRLOG_LIMIT_RECONNECTIONS",
        "Maximum pod log reconnections per second; further reconnections are delayed";
    unpacked_bytes: u64, "limit.unpacked-bytes", "CTRLOG_LIMIT_UNPACKED_BYTES",
        "Maximum decompressed size in bytes of one compressed file, or of all archives together; exceeding it is an error";
    export_bytes: usize, "limit.export-bytes", "CTRLOG_LIMIT_EXPORT_BYTES",
        "Maximum size in bytes of a log export, which is sorted in memory; a larger export is an error";
    rule_file_bytes: usize, "limit.rule-file-bytes", "CTRLOG_LIMIT_RULE_FILE_BYTES",
        "Maximum rule file size in bytes; a larger file is rejected";
    regex_bytes: usize, "limit.regex-bytes", "CTRLOG_LIMIT_REGEX_BYTES",
        "Maximum size in bytes of a compiled regular expression; a larger expression is rejected";
}
