//! `ctrlog backfill`: writes historical samples in the OpenMetrics format.

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;

use super::options::BatchOptions;
use crate::record::{Unit, parse_quantity};
use crate::time::Micros;
use crate::tools::{BackfillOptions, write_backfill};

#[derive(Args)]
pub struct BackfillCommand {
    /// Interval between samples
    #[arg(long, env = "CTRLOG_STEP", value_name = "DURATION", default_value = "15s", value_parser = parse_step)]
    step: Micros,
    /// Value of the job label on every sample
    #[arg(long, env = "CTRLOG_JOB", default_value = "ctrlog")]
    job: String,
    /// Value of the instance label on every sample
    #[arg(long, env = "CTRLOG_INSTANCE", default_value = "backfill")]
    instance: String,
    #[command(flatten)]
    batch_options: BatchOptions,
    /// Maximum output size in bytes; if it would be exceeded, the command fails before writing
    #[arg(long = "limit.output-bytes", env = "CTRLOG_LIMIT_OUTPUT_BYTES", value_name = "N")]
    #[arg(default_value_t = 4 << 30, help_heading = "Limits")]
    output_bytes: u64,
}

impl BackfillCommand {
    pub fn run_command(self) -> Result<()> {
        let mut batch = self.batch_options.open_batch()?;
        if std::io::stdout().is_terminal() {
            batch.hide_progress();
        }
        write_backfill(
            batch,
            &BackfillOptions {
                step: self.step,
                job: self.job,
                instance: self.instance,
                max_output_bytes: self.output_bytes,
            },
            super::open_stdout(),
        )
    }
}

/// Parses `--step`, rounded to milliseconds, which is the resolution of Prometheus timestamps.
fn parse_step(text: &str) -> Result<Micros, &'static str> {
    let seconds = parse_quantity(text.as_bytes(), Unit::S)
        .filter(|seconds| (0.1..=86_400.0).contains(seconds));
    seconds
        .map(|seconds| (seconds * 1e3).round() as Micros * 1000)
        .ok_or("expected a duration from 100ms to 24h, such as 15s")
}
