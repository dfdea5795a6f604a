//! The subset of the Lease and Pod schemas that ctrlog deserializes. Field names are the API's.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) resource_version: String,
    pub(super) creation_timestamp: Timestamp,
    owner_references: Vec<OwnerReference>,
    labels: Labels,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Labels {
    pod_template_hash: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    kind: String,
    name: String,
    controller: bool,
}

impl Metadata {
    pub(super) fn to_key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Lease {
    pub(super) metadata: Metadata,
    pub(super) spec: LeaseSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LeaseSpec {
    pub(super) holder_identity: String,
    pub(super) lease_duration_seconds: Option<i64>,
    pub(super) acquire_time: Option<RawTimestamp>,
    pub(super) renew_time: Option<RawTimestamp>,
}

/// A client-supplied timestamp. It is parsed lazily, so that an invalid value cannot fail the
/// watch.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct RawTimestamp(String);

impl RawTimestamp {
    pub(super) fn to_micros(&self) -> Option<i64> {
        self.0.parse().ok().map(Timestamp::as_microsecond)
    }
}

impl AsRef<Metadata> for Lease {
    fn as_ref(&self) -> &Metadata {
        &self.metadata
    }
}

impl AsRef<Metadata> for Pod {
    fn as_ref(&self) -> &Metadata {
        &self.metadata
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub(super) metadata: Metadata,
    pub(super) spec: PodSpec,
    status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) node_name: String,
    pub(super) host_network: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub(super) name: String,
    pub(super) restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<IgnoredAny>,
    terminated: Option<Termination>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Termination {
    finished_at: Option<Timestamp>,
}

impl ContainerStatus {
    pub(super) fn is_running(&self) -> bool {
        self.state.running.is_some()
    }

    /// Returns when the container's latest terminated run ended.
    pub(super) fn get_finish_time(&self) -> Option<Timestamp> {
        self.get_termination()?.finished_at
    }

    fn get_termination(&self) -> Option<&Termination> {
        self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())
    }
}

impl Pod {
    /// Returns the containers that have started at least once, and therefore have a log.
    pub(super) fn iter_started_containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        let statuses =
            self.status.container_statuses.iter().chain(&self.status.init_container_statuses);
        statuses.filter(|status| status.is_running() || status.get_termination().is_some())
    }

    /// Returns the namespace, kind and name that the pod shares with its replicas.
    pub(super) fn get_workload_key(&self) -> [&str; 3] {
        let Metadata { namespace, name, owner_references, labels, .. } = &self.metadata;
        match (owner_references.iter().find(|owner| owner.controller), &labels.pod_template_hash) {
            (None, _) => [namespace, "Pod", name],
            // A static pod's name ends with its node's name, which is removed from the key.
            (Some(owner), _) if owner.kind == "Node" => {
                [namespace, &owner.kind, name.trim_suffix(owner.name.as_str())]
            }
            // A Deployment has one ReplicaSet per pod template, so the template hash is removed
            // from the key.
            (Some(owner), Some(hash)) => {
                [namespace, &owner.kind, owner.name.trim_suffix(hash.as_str())]
            }
            (Some(owner), None) => [namespace, &owner.kind, &owner.name],
        }
    }
}
