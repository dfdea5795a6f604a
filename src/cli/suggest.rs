//! `ctrlog suggest`: drafts rules for frequent unmatched lines.

use anyhow::Result;
use clap::Args;

use super::options::{BatchOptions, RedactOption};

#[derive(Args)]
pub struct SuggestCommand {
    /// Maximum number of rules to draft
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    redact: RedactOption,
    #[command(flatten)]
    batch_options: BatchOptions,
}

impl SuggestCommand {
    pub fn run_command(self) -> Result<()> {
        super::write_stdout(crate::tools::suggest_rules(
            self.batch_options.open_batch()?,
            self.top,
            self.redact.to_redaction(),
        )?)
    }
}
