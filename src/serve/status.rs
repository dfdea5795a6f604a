//! Collects the `ExporterStatus` for the status page: the state of each source, the unmatched
//! inputs and the match count of each rule.

use super::Follower;
use super::exposure::BacklogPhase;

pub struct ExporterStatus {
    pub sources: Vec<SourceStatus>,
    pub unmatched_inputs: Vec<String>,
    pub rule_match_counts: Vec<(String, u64)>,
}

pub struct SourceStatus {
    pub name: String,
    pub state: &'static str,
    pub line_count: u64,
    pub unread_bytes: u64,
    pub error_count: u64,
}

impl Follower {
    pub fn collect_status(&mut self) -> ExporterStatus {
        self.refresh_snapshots();
        let sources = self
            .snapshots()
            .filter(|source| !source.status.is_unused || source.is_exposed())
            .map(|source| SourceStatus {
                name: source.name.clone(),
                state: match source.phase {
                    _ if source.is_stuck => "stuck",
                    _ if source.is_failing => "failing",
                    _ if !source.is_present => "gone",
                    BacklogPhase::CaughtUp => "following",
                    BacklogPhase::History | BacklogPhase::Recent => "catching up",
                },
                line_count: source.activity.line_count,
                unread_bytes: source.status.unread_bytes,
                error_count: source.error_count,
            });
        let unmatched_inputs = self
            .input_scanner
            .unmatched_inputs
            .iter()
            .map(|input| input.display().to_string())
            .collect();
        ExporterStatus {
            sources: sources.collect(),
            unmatched_inputs,
            rule_match_counts: self.rule_match_counts(),
        }
    }
}
