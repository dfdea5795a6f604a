//! `ctrlog scan`: reads inputs once and prints their metrics.

use std::io::Write;

use anyhow::Result;
use clap::Args;

use super::options::BatchOptions;
use crate::series::ExpositionFormat;

#[derive(Args)]
pub struct ScanCommand {
    #[command(flatten)]
    batch_options: BatchOptions,
}

impl ScanCommand {
    pub fn run_command(self) -> Result<()> {
        let mut stdout = super::open_stdout();
        self.batch_options
            .open_batch()?
            .scan_streams()?
            .write(ExpositionFormat::Text, &mut stdout)?;
        Ok(stdout.flush()?)
    }
}
