//! Helpers that run external programs and load the repository's alerts and dashboards.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{CommandOutput, TestDirectory, get_repository_path};

/// Builds a command that runs in `directory`. `command_line` is split at whitespace.
pub fn build_tool_command(directory: &TestDirectory, command_line: &str) -> Command {
    let mut words = command_line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(directory.get_path("")).stdin(Stdio::null());
    command
}

#[track_caller]
pub fn run_tool(directory: &TestDirectory, command_line: &str) -> String {
    CommandOutput::from_command(&mut build_tool_command(directory, command_line)).expect_success()
}

pub fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Creates `{name}.crt` and `{name}.key` for 127.0.0.1. The certificate is self-signed if `signer`
/// is `None`.
pub fn create_certificate(directory: &TestDirectory, name: &str, signer: Option<&str>) {
    let signer_flags = signer.map_or(String::new(), |signer| {
        format!("-CA {signer}.crt -CAkey {signer}.key -addext basicConstraints=CA:FALSE")
    });
    run_tool(
        directory,
        &format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt {signer_flags}"
        ),
    );
}

/// Parses each file in the repository's `directory` as YAML or JSON, in order of file name.
pub fn load_documents(directory: &str) -> Vec<Value> {
    let mut paths: Vec<_> = std::fs::read_dir(get_repository_path(directory))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
        .iter()
        .map(|path| serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap())
        .collect()
}

pub fn iter_array(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

pub fn load_alerts() -> Vec<Value> {
    load_documents("alerts")
        .iter()
        .flat_map(|file| iter_array(&file["groups"]))
        .flat_map(|group| iter_array(&group["rules"]))
        .cloned()
        .collect()
}
