//! `ctrlog rules`: lists or prints the built-in packs.

use anyhow::Result;
use clap::Args;

use super::{to_usage_error, write_stdout};
use crate::limits::Limits;
use crate::rules::{Pack, RuleSources};
use crate::tools::format_pack_list;

#[derive(Args)]
pub struct RulesCommand {
    /// Name of the pack to print
    pack: Option<String>,
}

impl RulesCommand {
    pub fn run_command(self) -> Result<()> {
        match self.pack {
            Some(name) => write_stdout(Pack::find_by_name(&name).map_err(to_usage_error)?.text),
            None => {
                write_stdout(format_pack_list(&RuleSources::default().load(&Limits::default())?))
            }
        }
    }
}
