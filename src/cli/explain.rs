//! `ctrlog explain`: prints how each line is parsed and matched.

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;

use super::options::BatchOptions;
use super::to_usage_error;

#[derive(Args)]
pub struct ExplainCommand {
    /// Also show which condition of this rule fails on each line
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    #[command(flatten)]
    batch_options: BatchOptions,
}

impl ExplainCommand {
    pub fn run_command(self) -> Result<()> {
        let config = self.batch_options.build_config()?;
        let rule = self
            .rule
            .map(|name| config.rules.find_rule_index(&name))
            .transpose()
            .map_err(to_usage_error)?;
        let mut batch = self.batch_options.open_batch_with_config(config)?;
        if std::io::stdout().is_terminal() {
            batch.hide_progress();
        }
        crate::tools::explain_records(batch, rule, super::open_stdout())
    }
}
