//! `ctrlog serve`: runs the exporter. SIGHUP reloads the rules, and SIGTERM or SIGINT stops it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use super::options::InputOptions;
use super::to_usage_error;
use super::web::WebFlags;
use crate::serve::{self, Driver, RuleReloader, StateStore, WebConfig};

#[derive(Args)]
pub struct ServeCommand {
    /// Directory for saved read offsets and metric values [default: $STATE_DIRECTORY, else ~/.local/state/ctrlog/PORT]
    #[arg(long, env = "CTRLOG_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Save no state, and start reading at the end of existing files
    #[arg(long, env = "CTRLOG_NO_STATE", value_parser = clap::builder::BoolishValueParser::new())]
    no_state: bool,
    #[command(flatten)]
    input_options: InputOptions,
    #[command(flatten)]
    web: WebFlags,
}

impl ServeCommand {
    pub fn run_command(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(self.run_exporter());
        runtime.shutdown_background();
        result
    }

    async fn run_exporter(self) -> Result<()> {
        let mut hangup = signal(SignalKind::hangup())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (reloader, rules) = RuleReloader::start(
            self.input_options.rule_options.to_rule_sources(),
            self.input_options.rule_options.to_limits(),
        )?;
        let config = self
            .web
            .config_file
            .as_deref()
            .map(WebConfig::load)
            .transpose()
            .map_err(to_usage_error)?
            .unwrap_or_default();
        let web = self.web.into_options();
        let mut inputs = self.input_options.build_inputs()?;
        let listener = web.bind_listener()?;
        let address = listener.local_addr()?;
        let store = if self.no_state {
            info!("--no-state is set, so only new lines are counted");
            None
        } else {
            let directory = self
                .state_dir
                .map_or_else(|| StateStore::get_default_directory(address.port()), Ok)?;
            let store = StateStore::open(&directory)?;
            inputs.exclude_state(&directory);
            Some(store)
        };
        let (driver, handle) = Driver::new(
            self.input_options.rule_options.build_config_with_rules(rules),
            inputs,
            reloader,
            store,
        )?;
        let mut driver = tokio::task::spawn_blocking(|| driver.run());
        info!("listening on {}://{address}/metrics", config.scheme());

        let reloads = async {
            while hangup.recv().await.is_some() && handle.request_reload().await.is_some() {}
        };
        tokio::select! {
            Err(error) = serve::serve_http(listener, web, config, handle.clone()) => return Err(error),
            _ = &mut driver => return Err(anyhow!("the log reader thread exited unexpectedly")),
            () = reloads => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        handle.stop();
        Ok(driver.await?)
    }
}
