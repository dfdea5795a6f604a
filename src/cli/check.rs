//! `ctrlog check`: validates rule files and runs their examples.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tracing::warn;

use super::options::RuleOptions;
use super::{to_usage_error, write_stdout};
use crate::rules::{Rule, RuleSources};
use crate::text::format_count;
use crate::tools::run_examples;

#[derive(Args)]
pub struct CheckCommand {
    /// Rule files, or directories of rule files [default: the built-in packs]
    #[arg(value_name = "RULES")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    rule_options: RuleOptions,
}

impl CheckCommand {
    pub fn run_command(mut self) -> Result<()> {
        self.rule_options.rule_paths.append(&mut self.files);
        let sources = RuleSources { skips_examples: false, ..self.rule_options.to_rule_sources() };
        let config = self
            .rule_options
            .build_config_with_rules(sources.load(&self.rule_options.to_limits())?);
        let is_selected =
            |rule: &Rule| rule.location.is_builtin() == self.rule_options.rule_paths.is_empty();
        let rule_count = config.rules.rules.iter().filter(|rule| is_selected(rule)).count();
        if rule_count == 0 {
            warn!("there is no rule to check");
        }
        for (rule, clause) in
            config.rules.iter_unfiltered_clauses().filter(|(rule, _)| is_selected(rule))
        {
            warn!(
                "{}: `{}` has no literal text for the prefilter, so it is tried on every line; add a fixed phrase",
                clause.location, rule.name
            );
        }
        let (passed_count, failures) = run_examples(&config, is_selected);
        for failure in &failures {
            write_stdout(format!("{failure}\n"))?;
        }
        write_stdout(format!(
            "{}: {} passed, {} failed\n",
            format_count(rule_count as u64, "rule"),
            format_count(passed_count as u64, "example"),
            failures.len()
        ))?;
        if failures.is_empty() {
            Ok(())
        } else {
            Err(to_usage_error(
                "the output of some rule examples differs from their expected values",
            )
            .into())
        }
    }
}
