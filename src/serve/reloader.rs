//! Reloads the rules, on request or when their files change. A failed reload keeps the active
//! rules.

use tracing::{error, info};

use super::versions::FileVersions;
use crate::limits::{LimitHits, Limits};
use crate::rules::{RuleError, RuleSources, Rules};
use crate::time::{Micros, now};

pub struct RuleReloader {
    sources: RuleSources,
    limits: Limits,
    /// The file versions at the last load (`loaded_versions`) and the last check
    /// (`checked_versions`).
    loaded_versions: FileVersions,
    checked_versions: FileVersions,
    pub(super) has_failed: bool,
    pub(super) succeeded_at: Micros,
    pub(super) limit_hits: LimitHits,
}

impl RuleReloader {
    /// Loads the rules for the first time.
    pub fn start(sources: RuleSources, limits: Limits) -> Result<(Self, Rules), RuleError> {
        let loaded_versions = read_file_versions(&sources);
        let rules = sources.load(&limits)?;
        Ok((
            Self {
                sources,
                limits,
                checked_versions: loaded_versions.clone(),
                loaded_versions,
                has_failed: false,
                succeeded_at: now(),
                limit_hits: LimitHits::default(),
            },
            rules,
        ))
    }

    /// Whether the rule files have changed since the last load and are unchanged since the previous
    /// check. The second condition avoids loading a partially written file, which may be valid and
    /// would drop the values of the metrics that it lacks.
    pub(super) fn should_reload(&mut self) -> bool {
        let previous_versions =
            std::mem::replace(&mut self.checked_versions, read_file_versions(&self.sources));
        self.checked_versions != self.loaded_versions && self.checked_versions == previous_versions
    }

    pub(super) fn load_rules(&mut self) -> Result<Rules, RuleError> {
        self.loaded_versions = read_file_versions(&self.sources);
        let result = self.sources.load(&self.limits);
        self.has_failed = result.is_err();
        match &result {
            Ok(_) => {
                self.succeeded_at = now();
                info!("reloaded the rules");
            }
            Err(error) => {
                if let Some(limit) = error.limit {
                    self.limit_hits.add_hits(limit, 1);
                }
                error!("cannot reload the rules, so the previous rules remain active: {error}");
            }
        }
        result
    }
}

fn read_file_versions(sources: &RuleSources) -> FileVersions {
    FileVersions::from_paths(sources.list_files().unwrap_or_default())
}
