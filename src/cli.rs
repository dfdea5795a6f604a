//! The command line. Each subcommand's module converts its flags into one library call.
//!
//! Doc comments on flags and subcommands are their `--help` text. The exit code is 2 for a usage or
//! rule error, and 1 for any other error.

mod backfill;
mod check;
mod explain;
mod limits;
mod logging;
mod options;
mod report;
mod rules;
mod scan;
mod serve;
mod suggest;
mod web;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::rules::RuleError;

/// Prometheus metrics from the logs of Kubernetes controllers
#[derive(Parser)]
#[command(name = "ctrlog", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::LoggingOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Follow logs and serve /metrics
    Serve(serve::ServeCommand),
    /// Read logs to the end and print their metrics
    Scan(scan::ScanCommand),
    /// Summarize the problems, leases and activity in logs
    Report(report::ReportCommand),
    /// Write timestamped samples for `promtool tsdb create-blocks-from openmetrics`
    Backfill(backfill::BackfillCommand),
    /// Show how each line is parsed, which rules match and what they record
    Explain(explain::ExplainCommand),
    /// Draft rules for frequent lines that no rule matches
    Suggest(suggest::SuggestCommand),
    /// Validate rule files and run their examples
    Check(check::CheckCommand),
    /// List the built-in packs and their metrics, or print one pack
    Rules(rules::RulesCommand),
    /// Print the JSON Schema of rule files
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// An invalid invocation, as opposed to a runtime failure.
#[derive(Debug)]
struct UsageError(String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

fn to_usage_error(error: impl std::fmt::Display) -> UsageError {
    UsageError(format!("{error:#}"))
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logging.install_subscriber(matches!(cli.command, Command::Serve(_)));
    let Err(error) = run_command(cli.command) else { return ExitCode::SUCCESS };
    // The reader of stdout has exited, as with `| head`.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<UsageError>() || error.is::<RuleError>() { 2 } else { 1 })
}

fn run_command(command: Command) -> Result<()> {
    match command {
        Command::Serve(command) => command.run_command(),
        Command::Scan(command) => command.run_command(),
        Command::Report(command) => command.run_command(),
        Command::Backfill(command) => command.run_command(),
        Command::Explain(command) => command.run_command(),
        Command::Suggest(command) => command.run_command(),
        Command::Check(command) => command.run_command(),
        Command::Rules(command) => command.run_command(),
        Command::Schema => write_stdout(crate::rules::generate_schema()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ctrlog", &mut script);
            write_stdout(script)
        }
    }
}

fn open_stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

fn write_stdout(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    Ok(stdout.write_all(text.as_ref()).and_then(|()| stdout.flush())?)
}
