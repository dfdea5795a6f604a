//! `ctrlog report`: summarizes logs as text, JSON or HTML.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use tracing::info;

use super::options::{BatchOptions, RedactOption};
use super::write_stdout;
use crate::tools;

#[derive(Args)]
pub struct ReportCommand {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write a self-contained HTML report with plots to FILE; - prints only the HTML
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    redact: RedactOption,
    #[command(flatten)]
    batch_options: BatchOptions,
}

impl ReportCommand {
    pub fn run_command(self) -> Result<()> {
        let batch = self.batch_options.open_batch()?;
        if let Some(path) = self.html.as_ref().filter(|path| **path != *"-") {
            let config_files = self.batch_options.list_config_files()?;
            let inputs = batch.input_paths().chain(config_files.iter().map(PathBuf::as_path));
            tools::check_html_output(path, inputs).map_err(super::to_usage_error)?;
        }
        let (report, read_errors) = tools::Report::from_batch(batch, self.redact.to_redaction())?;
        if let Some(path) = self.html {
            let html = report.to_html();
            if path == *"-" {
                return write_stdout(html).and(read_errors.into_result());
            }
            std::fs::write(&path, html)
                .with_context(|| format!("cannot write {}", path.display()))?;
            info!("wrote {}", path.display());
        }
        let use_color = std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        write_stdout(if self.json {
            report.to_json()?
        } else {
            report.to_terminal_text(use_color)
        })?;
        read_errors.into_result()
    }
}
