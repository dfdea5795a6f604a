//! The flags of the HTTP server.

use std::path::PathBuf;

use clap::Args;

use crate::serve::WebOptions;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Server")]
pub struct WebFlags {
    /// Address to listen on; `:PORT` means every interface, and port 0 selects a free port
    #[arg(long = "web.listen-address", env = "CTRLOG_WEB_LISTEN_ADDRESS", value_name = "ADDR", default_value = "127.0.0.1:10914", value_parser = parse_listen_address)]
    pub listen_address: String,
    /// Configuration file for TLS and basic auth, in the Prometheus exporter-toolkit format
    #[arg(long = "web.config.file", env = "CTRLOG_WEB_CONFIG_FILE", value_name = "PATH")]
    pub config_file: Option<PathBuf>,
    /// Reload the rules on POST /-/reload
    #[arg(long = "web.enable-lifecycle", env = "CTRLOG_WEB_ENABLE_LIFECYCLE", value_parser = clap::builder::BoolishValueParser::new())]
    pub enable_lifecycle: bool,
    /// Maximum open HTTP connections; further connections are closed immediately
    #[arg(
        long = "limit.connections",
        env = "CTRLOG_LIMIT_CONNECTIONS",
        value_name = "N",
        default_value_t = 256,
        help_heading = "Limits"
    )]
    pub connections: u32,
    /// Timeout in seconds for a TLS handshake or a request's headers
    #[arg(
        long = "limit.header-seconds",
        env = "CTRLOG_LIMIT_HEADER_SECONDS",
        value_name = "N",
        default_value_t = 20,
        help_heading = "Limits"
    )]
    pub header_seconds: u32,
}

fn parse_listen_address(text: &str) -> Result<String, &'static str> {
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    has_port.then(|| text.to_owned()).ok_or("expected HOST:PORT, or :PORT for every interface")
}

impl WebFlags {
    pub fn into_options(self) -> WebOptions {
        let Self {
            listen_address,
            enable_lifecycle,
            connections: max_connection_count,
            header_seconds: header_timeout_seconds,
            ..
        } = self;
        WebOptions {
            listen_address,
            enable_lifecycle,
            max_connection_count,
            header_timeout_seconds,
        }
    }
}
