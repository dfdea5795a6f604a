//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use jiff::tz::TimeZone;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;

use super::limits::LimitFlags;
use super::to_usage_error;
use crate::engine::EngineConfig;
use crate::input::{Inputs, KubeconfigOptions};
use crate::limits::Limits;
use crate::pipeline::BatchReader;
use crate::record::TimestampDefaults;
use crate::rules::{PackSelection, RuleSources, Rules};
use crate::time::{Micros, TimeWindow};
use crate::tools::Redaction;

#[derive(Args)]
pub struct RuleOptions {
    /// Rule file or directory of rule files, loaded in addition to the built-in packs; repeatable
    #[arg(long = "rules", env = "CTRLOG_RULES", value_name = "PATH")]
    pub rule_paths: Vec<PathBuf>,
    /// Built-in packs to load: all, none, or a comma-separated list of names
    #[arg(long, env = "CTRLOG_BUILTIN", value_name = "PACKS", default_value = "all")]
    builtin: PackSelection,
    /// Time zone of timestamps that have none, such as Europe/Berlin, +02:00 or local
    #[arg(long, env = "CTRLOG_TIMEZONE", value_name = "ZONE", default_value = "UTC", value_parser = parse_time_zone, allow_hyphen_values = true)]
    timezone: TimeZone,
    /// Year of the first timestamp that has no year [default: inferred]
    #[arg(long, env = "CTRLOG_YEAR", value_parser = clap::value_parser!(i16).range(1980..3000))]
    year: Option<i16>,
    #[command(flatten)]
    limits: LimitFlags,
}

impl RuleOptions {
    pub fn to_rule_sources(&self) -> RuleSources {
        RuleSources {
            builtin: self.builtin.clone(),
            paths: self.rule_paths.clone(),
            skips_examples: true,
        }
    }

    pub fn to_limits(&self) -> Limits {
        self.limits.into()
    }

    pub fn build_config_with_rules(&self, rules: Rules) -> EngineConfig {
        if rules.rules.is_empty() {
            warn!("no rule is loaded, so nothing will be counted");
        }
        let limits = Limits {
            open_files: self.to_limits().open_files.min(raise_descriptor_limit()),
            ..self.to_limits()
        };
        EngineConfig::new(
            rules,
            limits,
            TimestampDefaults { zone: self.timezone.clone(), year: self.year },
        )
    }

    pub fn build_config(&self) -> Result<EngineConfig> {
        Ok(self.build_config_with_rules(self.to_rule_sources().load(&self.to_limits())?))
    }
}

#[derive(Args)]
pub struct InputOptions {
    /// Files, directories, archives, globs or named pipes; - is standard input; kube:, kube:leases[/NS], kube:leaders[/NS] and kube:pods/NS[/POD[/CONTAINER]] read a cluster
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Paths, leases or pods to exclude; repeatable
    #[arg(long, env = "CTRLOG_EXCLUDE", value_name = "GLOB")]
    exclude: Vec<String>,
    /// Kubeconfig file for kube: inputs [default: $KUBECONFIG, ~/.kube/config, else the pod's service account]
    #[arg(long, env = "CTRLOG_KUBECONFIG", value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// Kubeconfig context to use
    #[arg(long, env = "CTRLOG_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// Label selector for kube:pods inputs, such as app=cart
    #[arg(long, short = 'l', env = "CTRLOG_SELECTOR", value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    pub rule_options: RuleOptions,
}

// Flags of the commands that read their inputs once.
#[derive(Args)]
pub struct BatchOptions {
    /// Count only records at or after this time, such as "2025-04-12 09:15", or 2h for two hours ago
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Count only records at or before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[command(flatten)]
    input_options: InputOptions,
}

impl BatchOptions {
    pub fn build_config(&self) -> Result<EngineConfig> {
        let parse_bound = |flag, text: &Option<String>| {
            let parsed_time = text.as_deref().map(|text| {
                parse_time_bound(text, &self.input_options.rule_options.timezone).ok_or(text)
            });
            parsed_time.transpose().map_err(|text| {
                to_usage_error(format!("{flag} cannot be `{text}`; expected a date and time such as \"2025-04-12 09:15\", or a duration such as 2h"))
            })
        };
        let window = TimeWindow {
            since: parse_bound("--since", &self.since)?,
            until: parse_bound("--until", &self.until)?,
        };
        if window.until.is_some() && window.since > window.until {
            return Err(to_usage_error("--since is later than --until").into());
        }
        let mut config = self.input_options.rule_options.build_config()?;
        config.window = window;
        Ok(config)
    }

    pub fn open_batch_with_config(&self, config: EngineConfig) -> Result<BatchReader> {
        BatchReader::open(config, self.input_options.build_inputs()?)
    }

    /// Returns the paths of the rule files and the kubeconfig that the flags specify.
    pub fn list_config_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.input_options.rule_options.to_rule_sources().list_files()?;
        files.extend(self.input_options.kubeconfig.clone());
        Ok(files)
    }

    pub fn open_batch(&self) -> Result<BatchReader> {
        self.open_batch_with_config(self.build_config()?)
    }
}

/// Parses `text` as a timestamp, as a local time in `zone`, or as a duration before now.
fn parse_time_bound(text: &str, zone: &TimeZone) -> Option<Micros> {
    let parse_relative = || {
        jiff::Timestamp::now()
            .to_zoned_datetime(TimeZone::UTC)
            .checked_sub(text.parse::<jiff::Span>().ok()?.abs())
            .ok()
    };
    let parse_local = || zone.to_timestamp(text.parse().ok()?).ok();
    let time = text
        .parse::<jiff::Timestamp>()
        .ok()
        .or_else(parse_local)
        .or_else(|| Some(parse_relative()?.timestamp()))?;
    Some(time.as_microsecond())
}

impl InputOptions {
    pub fn build_inputs(&self) -> Result<Inputs> {
        let mut inputs = Inputs::new(&self.inputs, &self.exclude).map_err(to_usage_error)?;
        if self.selector.is_some() && !inputs.kube.has_pods() {
            return Err(to_usage_error(
                "--selector applies only to kube:pods inputs, and none was given",
            )
            .into());
        }
        inputs.kube.kubeconfig_options = KubeconfigOptions {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
        };
        inputs.kube.selector = self.selector.clone().unwrap_or_default();
        Ok(inputs)
    }
}

#[derive(Args)]
pub struct RedactOption {
    /// Quote log lines verbatim, without masking passwords, tokens and keys
    #[arg(long)]
    no_redact: bool,
}

impl RedactOption {
    pub fn to_redaction(&self) -> Redaction {
        if self.no_redact { Redaction::None } else { Redaction::MaskSecrets }
    }
}

fn parse_time_zone(name: &str) -> Result<TimeZone, String> {
    let zone = match name {
        _ if name.eq_ignore_ascii_case("utc") => Ok(TimeZone::UTC),
        _ if name.eq_ignore_ascii_case("local") => TimeZone::try_system(),
        _ => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name),
    };
    zone.map_err(|_| {
        "unknown time zone; expected a value such as Europe/Berlin, +02:00 or local".to_owned()
    })
}

/// Raises the soft file descriptor limit to the hard limit. Returns half of it, for log files.
fn raise_descriptor_limit() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 2)
}
