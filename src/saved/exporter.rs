//! Saved state of the exporter, including the generations that were served to each scraper.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::Micros;

/// State that is not specific to a stream.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exporter {
    /// The creation time of this state. Lines written before `created_at` may have been counted by
    /// another process.
    #[serde(rename = "created_at")]
    pub created_at: Option<Micros>,
    /// When the inputs were last rescanned.
    #[serde(rename = "last_look")]
    pub last_rescan_time: Option<Micros>,
    /// The generation of the newest series.
    #[serde(rename = "generation")]
    pub generation: u32,
    /// The newest generation whose series are exposed with their actual values.
    #[serde(rename = "released")]
    pub released_generation: u32,
    #[serde(rename = "scrapers")]
    pub scrapers: Vec<Scraper>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Scraper {
    #[serde(rename = "identity")]
    pub identity: u64,
    /// The generation of each recent scrape response, oldest first.
    #[serde(rename = "pages")]
    pub response_generations: Vec<u32>,
}

/// The offsets that are subtracted from the values of one metric of one source in scrape responses.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Baselines {
    /// The hash of the metric's schema and the source's labels.
    #[serde(rename = "table_hash")]
    pub table_hash: u64,
    /// The offsets of each series, keyed by the hash of the series' label values. There is one
    /// offset per stored value of the series.
    #[serde(rename = "rows")]
    pub rows: BTreeMap<u64, Vec<f64>>,
}
