//! The `--log.*` flags, which configure ctrlog's diagnostic log on standard error.

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args)]
#[command(next_help_heading = "Diagnostics")]
pub struct LoggingOptions {
    /// Minimum severity of ctrlog's diagnostic messages
    #[arg(
        long = "log.level",
        env = "CTRLOG_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info",
        global = true,
        ignore_case = true
    )]
    log_level: LogLevel,
    /// Output format of ctrlog's diagnostic messages
    #[arg(
        long = "log.format",
        env = "CTRLOG_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        global = true,
        ignore_case = true
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LoggingOptions {
    /// Installs the global subscriber. Text messages have a timestamp only if `is_long_running`.
    pub fn install_subscriber(&self, is_long_running: bool) {
        let level = [Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR][self.log_level as usize];
        let builder = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(level)
            .with_target(false)
            .log_internal_errors(false);
        // Dependencies' messages are filtered out, because they duplicate ctrlog's errors.
        let target_filter = Targets::new().with_target("ctrlog", level);
        match self.log_format {
            LogFormat::Json => {
                builder.json().flatten_event(true).finish().with(target_filter).init()
            }
            LogFormat::Text if is_long_running => builder.finish().with(target_filter).init(),
            LogFormat::Text => builder.without_time().finish().with(target_filter).init(),
        }
    }
}
