//! The metric names that a test may look up, so that a misspelled name fails instead of giving 0.
//!
//! A name is a sample name: a histogram has its `_bucket`, `_sum` and `_count` names only.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use ctrlog::testing::{Limits, RuleSources, Rules, SELF_METRICS};
use serde_json::Value;

static BUILTIN_NAMES: LazyLock<MetricNames> = LazyLock::new(|| {
    let rules = RuleSources::default().load(&Limits::default()).unwrap();
    let mut names = MetricNames::from_rules(&rules);
    names.0.extend(SELF_METRICS.iter().map(|metric| metric.name.to_owned()));
    names
});

#[derive(Clone, Default)]
pub struct MetricNames(pub(super) BTreeSet<String>);

impl MetricNames {
    pub(super) fn from_rules(rules: &Rules) -> Self {
        let mut names = Self::default();
        for metric in &rules.metrics {
            names.insert_metric(&metric.name, !metric.buckets.is_empty());
        }
        names
    }

    /// Collects the metric names that `paths` declare. Each path is a rule file or a directory of
    /// rule files. A file that is not valid YAML is skipped.
    pub(super) fn from_rule_files(paths: &[PathBuf]) -> Self {
        let mut names = Self::default();
        for path in paths {
            if let Ok(entries) = fs::read_dir(path) {
                let paths = entries.flatten().map(|entry| entry.path());
                let files: Vec<_> = paths.filter(|path| path.is_file()).collect();
                names.extend(Self::from_rule_files(&files));
            } else if path.is_file()
                && let Ok(text) = fs::read_to_string(path)
                && let Ok(documents) = serde_saphyr::from_multiple::<Value>(&text)
            {
                let sections =
                    documents.iter().filter_map(|document| document["metrics"].as_object());
                for (name, declaration) in sections.flatten() {
                    names.insert_metric(name, declaration["type"] == "histogram");
                }
            }
        }
        names
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Whether `name` is in this set, is declared by a built-in pack, or is a self-metric.
    pub(super) fn is_known(&self, name: &str) -> bool {
        self.0.contains(name) || BUILTIN_NAMES.0.contains(name)
    }

    fn insert_metric(&mut self, name: &str, is_histogram: bool) {
        let suffixes: &[&str] = if is_histogram { &["_bucket", "_sum", "_count"] } else { &[""] };
        self.0.extend(suffixes.iter().map(|suffix| format!("{name}{suffix}")));
    }
}

/// The values of `--rules` in `command`, which may be a shell or script that runs ctrlog.
pub(super) fn get_rule_paths(command: &Command) -> Vec<PathBuf> {
    let directory = command.get_current_dir().unwrap_or(".".as_ref());
    let arguments = command.get_args().filter_map(|argument| argument.to_str());
    let words: Vec<_> = arguments.flat_map(|argument| argument.split([' ', '='])).collect();
    let flags = words.array_windows().filter(|[flag, _]| *flag == "--rules");
    flags.map(|[_, path]| directory.join(path)).collect()
}
