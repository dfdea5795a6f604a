//! Applies `--limit.pod-streams` to the selected containers.
//!
//! Running and terminated containers have separate quotas, each equal to the limit. A running
//! container needs an open stream, and a terminated container needs a request and a source. With a
//! shared quota, a container that crashed would be displaced before its last lines were read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tracing::warn;

use super::selection::Container;
use crate::input::Identity;

type Candidate = (Identity, Container);

#[derive(Default)]
pub(super) struct StreamAdmission {
    /// The rank of each container that the last `admit_containers` call admitted, by source name.
    ranks: BTreeMap<String, usize>,
    /// The source names that the last `admit_containers` call rejected.
    rejected_names: BTreeSet<String>,
}

pub(super) struct AdmissionDecision {
    pub(super) admitted: Vec<Candidate>,
    pub(super) rejected: Vec<Candidate>,
    /// The number of newly rejected containers, excluding terminated containers that were
    /// previously admitted.
    pub(super) limit_hit_count: usize,
}

impl StreamAdmission {
    /// Admits up to `limit` running and `limit` terminated `candidates`. Holders have priority in
    /// both quotas. Other running containers keep their previous order, so a former holder is
    /// displaced last. Other terminated containers are ordered by finish time, newest first.
    pub(super) fn admit_containers(
        &mut self,
        candidates: Vec<Candidate>,
        limit: usize,
    ) -> AdmissionDecision {
        let get_rank =
            |identity: &Identity| self.ranks.get(&identity.name).copied().unwrap_or(usize::MAX);
        let candidate_count = candidates.len();
        let (mut admitted, terminated): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|(_, container)| container.is_running);
        admitted
            .sort_by_cached_key(|(identity, container)| (!container.is_holder, get_rank(identity)));
        let mut rejected = admitted.split_off(limit.min(admitted.len()));

        // The terminated init containers of a rejected pod are rejected too, to avoid requesting
        // their logs.
        let rejected_pods: BTreeSet<_> = rejected.iter().map(get_pod_key).collect();
        let (mut terminated, in_rejected_pods): (Vec<_>, Vec<_>) =
            terminated.into_iter().partition(|candidate| {
                candidate.1.is_holder
                    || self.ranks.contains_key(&candidate.0.name)
                    || !rejected_pods.contains(&get_pod_key(candidate))
            });
        terminated.sort_by_cached_key(|(identity, container)| {
            (!container.is_holder, Reverse(container.finish_time), get_rank(identity))
        });
        rejected.extend(terminated.split_off(limit.min(terminated.len())));
        rejected.extend(in_rejected_pods);
        admitted.extend(terminated);

        let is_limit_hit = |(identity, container): &&Candidate| {
            !self.rejected_names.contains(&identity.name)
                && (container.is_running || !self.ranks.contains_key(&identity.name))
        };
        let limit_hit_count = rejected.iter().filter(is_limit_hit).count();
        if self.rejected_names.is_empty() && limit_hit_count > 0 {
            warn!(
                "--limit.pod-streams excludes {} of {candidate_count} containers",
                rejected.len()
            );
        }
        let get_name = |(identity, _): &Candidate| identity.name.clone();
        self.ranks = admitted.iter().map(get_name).zip(0..).collect();
        self.rejected_names = rejected.iter().map(get_name).collect();
        AdmissionDecision { admitted, rejected, limit_hit_count }
    }
}

fn get_pod_key((identity, _): &Candidate) -> (Option<&str>, Option<&str>) {
    (identity.namespace.as_deref(), identity.pod.as_deref())
}
