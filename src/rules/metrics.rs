//! Validates metric declarations.
//!
//! A declared metric gets a `MetricId`, and is exported, only if a rule references it.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::error::{RuleError, SourceLocation, create_unknown_name_error};
use super::file::{MetricKind, MetricSpec};
use super::label::LabelNormalizer;
use super::resolve::{ParsedFile, parse_duration};
use super::rule::MetricId;
use super::yaml::Located;
use crate::limits::Limits;
use crate::time::Micros;

/// Labels that ctrlog or Prometheus adds to a series.
const RESERVED_LABELS: [&str; 8] =
    ["source", "namespace", "pod", "container", "job", "instance", "le", "quantile"];
const RESERVED_PREFIXES: [&str; 2] = ["ctrlog_", "process_"];
const MAX_LABEL_COUNT: usize = 64;
const MAX_BUCKET_COUNT: usize = 512;
const DEFAULT_BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub location: SourceLocation,
    pub kind: MetricKind,
    pub help: String,
    pub labels: Vec<String>,
    /// The normalization steps of each label, by label index.
    pub(super) normalizers: Vec<Option<Arc<LabelNormalizer>>>,
    /// Finite upper bounds, ascending.
    pub buckets: Vec<f64>,
    pub idle_timeout: Option<Micros>,
    /// The indices of the labels whose values the overflow series preserve.
    pub keep_on_overflow: Vec<usize>,
    pub required_logging: Option<String>,
    /// Whether any rule sets the gauge to a record's timestamp.
    pub is_timestamp: bool,
    /// Whether series can expire or be removed by a rule.
    pub is_removable: bool,
    /// A hash of the name, type, labels and buckets. Stored series values are compatible between
    /// declarations with equal hashes.
    pub schema_hash: u64,
}

impl Metric {
    /// The metric's name as a title, such as `Lease renew interval`.
    pub fn title(&self) -> String {
        let name = self.family().trim_prefix("controller_");
        let words = name.trim_suffix("_seconds").split('_');
        let words = words.map(|word| match word {
            "api" => "API",
            "apiserver" => "API server",
            word => word,
        });
        let mut title = words.collect::<Vec<_>>().join(" ");
        if !name.starts_with("etcd")
            && let Some(initial) = title.get_mut(..1)
        {
            initial.make_ascii_uppercase();
        }
        title
    }

    /// The name without a counter's `_total` suffix.
    pub fn family(&self) -> &str {
        match self.kind {
            MetricKind::Counter => self.name.trim_suffix("_total"),
            _ => &self.name,
        }
    }

    pub(super) fn find_label_index(
        &self,
        label: &Located<String>,
        location: &SourceLocation,
    ) -> Result<usize, RuleError> {
        self.labels.iter().position(|known| *known == label.value).ok_or_else(|| {
            let known = self.labels.iter().map(String::as_str);
            create_unknown_name_error(
                location,
                label,
                &format!("a label of `{}`", self.name),
                known,
                "add it to the metric's `labels`",
            )
        })
    }

    fn new(
        name: &Located<String>,
        spec: &MetricSpec,
        file_location: &SourceLocation,
        limits: &Limits,
    ) -> Result<Self, RuleError> {
        let location = file_location.locate(name);
        check_name(name, spec.kind).map_err(|reason| location.create_error(reason))?;
        if let Some(label) = spec.labels.get(MAX_LABEL_COUNT) {
            return Err(file_location.locate(label).create_error(format!(
                "a metric may have at most {MAX_LABEL_COUNT} labels; remove some"
            )));
        }
        for (index, label) in spec.labels.iter().enumerate() {
            check_label(label, &spec.labels[..index])
                .map_err(|reason| file_location.locate(label).create_error(reason))?;
        }
        let help = spec.help.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut metric = Self {
            name: name.value.clone(),
            kind: spec.kind,
            help: if help.is_empty() { "Recorded from logs.".to_owned() } else { help },
            labels: spec.labels.iter().map(|label| label.value.clone()).collect(),
            normalizers: vec![None; spec.labels.len()],
            buckets: compile_buckets(spec, file_location)?,
            idle_timeout: spec
                .expire
                .as_ref()
                .map(|text| parse_duration(text, file_location))
                .transpose()?,
            keep_on_overflow: Vec::new(),
            required_logging: spec.required_logging.clone(),
            is_timestamp: false,
            is_removable: spec.expire.is_some(),
            schema_hash: 0,
            location,
        };
        let mut identity =
            [&metric.name, metric.kind.name(), &metric.labels.join(",")].join(" ").into_bytes();
        identity.extend(metric.buckets.iter().flat_map(|bound| bound.to_le_bytes()));
        metric.schema_hash = xxh3_64(&identity);
        for (label, steps) in &spec.clean {
            if !steps.from.is_empty() {
                return Err(file_location
                    .locate(label)
                    .create_error("`from` belongs under a rule's `labels`, not under `clean`"));
            }
            let index = metric.find_label_index(label, file_location)?;
            metric.normalizers[index] = LabelNormalizer::new(steps, file_location, limits)?;
        }
        for label in &spec.keep_on_overflow {
            let index = metric.find_label_index(label, file_location)?;
            metric.keep_on_overflow.push(index);
            if metric.kind == MetricKind::Gauge {
                return Err(file_location
                    .locate(label)
                    .create_error("a gauge has no overflow series; remove `keep_on_overflow`"));
            }
            if (0..metric.labels.len()).all(|index| metric.keep_on_overflow.contains(&index)) {
                return Err(file_location
                    .locate(label)
                    .create_error("`keep_on_overflow` lists every label; omit at least one"));
            }
        }
        Ok(metric)
    }

    /// The family and sample names that the metric uses in a scrape response.
    fn exposed_names(&self) -> impl Iterator<Item = String> {
        let suffixes: &[&str] = match self.kind {
            MetricKind::Counter => &["", "_total"],
            MetricKind::Gauge => &[""],
            MetricKind::Histogram => &["", "_bucket", "_sum", "_count"],
        };
        suffixes.iter().map(|suffix| format!("{}{suffix}", self.family()))
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn check_name(name: &str, kind: MetricKind) -> Result<(), String> {
    let is_total = name.len() > "_total".len() && name.ends_with("_total");
    if !is_identifier(name) {
        Err(format!(
            "`{name}` is not a valid metric name; use letters, digits and `_`, and start with a letter"
        ))
    } else if let Some(prefix) = RESERVED_PREFIXES.iter().find(|prefix| name.starts_with(**prefix))
    {
        Err(format!(
            "names that start with `{prefix}` are reserved for the exporter's metrics; choose another name"
        ))
    } else if kind == MetricKind::Counter && !is_total {
        Err(format!("a counter's name must end in `_total`; rename it to `{name}_total`"))
    } else if kind != MetricKind::Counter && is_total {
        Err("only a counter's name ends in `_total`; rename it or make it a counter".to_owned())
    } else {
        Ok(())
    }
}

fn check_label(label: &Located<String>, previous_labels: &[Located<String>]) -> Result<(), String> {
    let name = label.as_str();
    if !is_identifier(name) {
        Err(format!(
            "`{name}` is not a valid label name; use letters, digits and `_`, and start with a letter"
        ))
    } else if RESERVED_LABELS.contains(&name) || name.starts_with("__") {
        let name = name.trim_start_matches('_');
        Err(format!(
            "the label `{}` is reserved; rename it to `object_{name}`, and fill it under `record` with `labels: {{object_{name}: ${name}}}`",
            label.value
        ))
    } else if previous_labels.contains(label) {
        Err(format!("the label `{name}` is listed twice; remove one"))
    } else {
        Ok(())
    }
}

fn compile_buckets(
    spec: &MetricSpec,
    file_location: &SourceLocation,
) -> Result<Vec<f64>, RuleError> {
    let bounds = match (&spec.buckets, spec.kind) {
        (None, MetricKind::Histogram) => return Ok(DEFAULT_BUCKETS.to_vec()),
        (None, _) => return Ok(Vec::new()),
        (Some(bounds), MetricKind::Histogram) => bounds,
        (Some(bounds), _) => {
            return Err(file_location
                .locate(bounds)
                .create_error("only a histogram has buckets; remove them or change `type`"));
        }
    };
    if let Some(bound) = bounds.get(MAX_BUCKET_COUNT) {
        return Err(file_location.locate(bound).create_error(format!(
            "a histogram may have at most {MAX_BUCKET_COUNT} buckets; remove some"
        )));
    }
    let mut previous = f64::NEG_INFINITY;
    for bound in bounds.iter() {
        if !bound.is_finite() {
            return Err(file_location.locate(bound).create_error(
                "a bucket's bound must be finite; the `+Inf` bucket is added automatically",
            ));
        } else if bound.value <= previous {
            return Err(file_location.locate(bound).create_error(format!(
                "buckets must ascend, but {} follows {previous}; sort them",
                bound.value
            )));
        }
        previous = bound.value;
    }
    Ok(bounds.iter().map(|bound| bound.value).collect())
}

/// All declared metrics (`declared`), and the subset that rules reference (`used`).
pub(super) struct MetricRegistry {
    declared: IndexMap<String, Metric>,
    pub(super) used: IndexMap<String, Metric>,
}

impl MetricRegistry {
    pub(super) fn from_files(files: &[ParsedFile], limits: &Limits) -> Result<Self, RuleError> {
        let mut declared = IndexMap::<String, Metric>::new();
        for ParsedFile { location, file } in files {
            for (name, spec) in &file.metrics {
                let replaced =
                    declared.insert(name.value.clone(), Metric::new(name, spec, location, limits)?);
                if let Some(previous) = replaced.filter(|previous| !previous.location.is_builtin())
                {
                    return Err(location.locate(name).create_error(format!(
                        "the metric `{}` is already declared at {}; remove or rename one",
                        previous.name, previous.location
                    )));
                }
            }
        }
        let mut metrics_by_exposed_name = HashMap::new();
        for metric in declared.values() {
            if let Some(other) = metric
                .exposed_names()
                .find_map(|name| metrics_by_exposed_name.insert(name, &metric.name))
            {
                return Err(metric.location.create_error(format!(
                    "`{}` and `{other}` would have the same name in the scrape response; rename one",
                    metric.name
                )));
            }
        }
        Ok(Self { declared, used: IndexMap::new() })
    }

    pub(super) fn get_declared_metric(
        &self,
        name: &Located<String>,
        location: &SourceLocation,
    ) -> Result<&Metric, RuleError> {
        self.declared.get(&name.value).ok_or_else(|| {
            create_unknown_name_error(
                location,
                name,
                "a declared metric",
                self.declared.keys().map(String::as_str),
                "declare it under `metrics`",
            )
        })
    }

    pub(super) fn intern_metric(
        &mut self,
        name: &Located<String>,
        location: &SourceLocation,
    ) -> Result<MetricId, RuleError> {
        match self.used.get_index_of(&name.value) {
            Some(id) => Ok(id),
            None => Ok(self
                .used
                .insert_full(name.value.clone(), self.get_declared_metric(name, location)?.clone())
                .0),
        }
    }
}
