//! Saved checkpoint of a pod log that is read through the API.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::time::Micros;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodLog {
    /// The timestamp and hash of each already read line that the next pod log request will return
    /// again.
    #[serde(rename = "recent_lines")]
    pub recent_lines: BTreeSet<(Micros, u64)>,
    #[serde(rename = "skips_until")]
    pub skip_until_time: Option<Micros>,
}
