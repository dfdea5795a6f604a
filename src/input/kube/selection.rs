//! Resolves `kube:leaders` and `kube:pods` inputs to containers, from cached leases and pods.
//!
//! A *workload* is the set of replicas of a pod. All replicas of a holder's workload are selected.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;

use super::input_spec::KubeInputSpec;
use super::objects::{Lease, Metadata, Pod};
use super::watch::StoreEvent;
use crate::input::Identity;
use crate::lease::strip_holder_suffix;
use crate::time::Micros;

/// A container that has a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Container {
    /// The creation time of the container's pod.
    pub pod_creation_time: Micros,
    pub(super) restart_count: u32,
    pub(super) is_running: bool,
    /// When the container's latest terminated run ended.
    pub(super) finish_time: Option<Timestamp>,
    /// Whether the container's pod holds a lease.
    pub(super) is_holder: bool,
}

/// Why the log of a lease's holder is not followed.
enum SkipReason {
    LeaseExcluded,
    NoHolder,
    NoMatchingPod,
    OtherNamespace,
    Ambiguous { pod_count: usize },
    NotStarted,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::LeaseExcluded => write!(formatter, "the lease matches --exclude"),
            Self::NoHolder => write!(formatter, "holderIdentity is empty"),
            Self::NoMatchingPod => write!(formatter, "no watched pod matches holderIdentity"),
            Self::OtherNamespace => write!(formatter, "the pod is not in the lease's namespace"),
            Self::Ambiguous { pod_count } => {
                write!(formatter, "{pod_count} pods match holderIdentity")
            }
            Self::NotStarted => write!(formatter, "no container of the pod has started"),
        }
    }
}

/// The latest state of the watched objects of one kind, by `NAMESPACE/NAME`.
pub(super) struct Store<T>(BTreeMap<String, T>);

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: AsRef<Metadata>> Store<T> {
    /// Returns clones of the objects in `namespace`, or of all objects if `namespace` is empty.
    pub(super) fn list_objects(&self, namespace: &str) -> Vec<T>
    where
        T: Clone,
    {
        let is_in_namespace =
            |object: &&T| namespace.is_empty() || object.as_ref().namespace == namespace;
        self.0.values().filter(is_in_namespace).cloned().collect()
    }

    pub(super) fn apply_event(&mut self, namespace: &str, event: StoreEvent<T>) {
        match event {
            StoreEvent::Listed(objects) => {
                self.0.retain(|_, object| {
                    !namespace.is_empty() && object.as_ref().namespace != namespace
                });
                self.0.extend(objects.into_iter().map(|object| (object.as_ref().to_key(), object)));
            }
            StoreEvent::Changed(object) => {
                self.0.insert(object.as_ref().to_key(), object);
            }
            StoreEvent::Deleted(object) => {
                self.0.remove(&object.as_ref().to_key());
            }
            StoreEvent::CaughtUp | StoreEvent::Disconnected => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Selection {
    pub(super) leases: Store<Lease>,
    /// The pods that are searched for lease holders.
    pub(super) candidate_pods: Store<Pod>,
    /// The pods in the namespaces of `kube:pods` that match `--selector`.
    pub(super) selected_pods: Store<Pod>,
    /// The workload that last held each lease, by lease key. The workload stays selected while the
    /// lease has no holder.
    workloads: BTreeMap<String, [String; 3]>,
}

impl Selection {
    /// Returns the containers of holders, then of `kube:pods`, then of the holders' replicas.
    /// `skip_messages` receives the reason for each lease whose holder is not selected.
    pub(super) fn select_containers(
        &mut self,
        spec: &KubeInputSpec,
        is_excluded: impl Fn(&str) -> bool,
        skip_messages: &mut BTreeSet<String>,
    ) -> Vec<(Identity, Container)> {
        let Self { leases, candidate_pods, selected_pods, workloads } = self;
        let mut pods_by_host = foldhash::HashMap::<&str, Vec<&Pod>>::default();
        for pod in candidate_pods.0.values() {
            pods_by_host.entry(&pod.metadata.name).or_default().push(pod);
            if pod.spec.host_network {
                pods_by_host.entry(get_first_dns_label(&pod.spec.node_name)).or_default().push(pod);
            }
        }
        workloads.retain(|lease, _| leases.0.contains_key(lease));
        let mut holders = Vec::new();
        for (name, lease) in &leases.0 {
            let result = if is_excluded(name) {
                Err(SkipReason::LeaseExcluded)
            } else {
                find_holder_pod(lease, &pods_by_host)
            };
            let reason = match result {
                Ok(pod) => {
                    workloads.insert(name.clone(), pod.get_workload_key().map(str::to_owned));
                    holders.push(pod);
                    pod.iter_started_containers().next().is_none().then_some(SkipReason::NotStarted)
                }
                Err(reason) => Some(reason),
            };
            if let Some(reason) = reason
                && tracing::enabled!(tracing::Level::DEBUG)
            {
                let identity = &lease.spec.holder_identity;
                skip_messages.insert(format!(
                    "holder {identity:?} of lease {name} is not followed: {reason}"
                ));
            }
        }
        let followed_workloads: BTreeSet<_> =
            workloads.values().map(|workload| workload.each_ref().map(String::as_str)).collect();
        let replicas = candidate_pods
            .0
            .values()
            .filter(|pod| followed_workloads.contains(&pod.get_workload_key()));
        let requested_containers = selected_pods
            .0
            .values()
            .flat_map(iter_pod_containers)
            .filter(|(names, _)| spec.matches_container(*names));
        let mut visited_names = BTreeSet::new();
        let holders = holders
            .into_iter()
            .flat_map(iter_pod_containers)
            .map(|(names, container)| (names, Container { is_holder: true, ..container }));
        let all_containers =
            holders.chain(requested_containers).chain(replicas.flat_map(iter_pod_containers));
        all_containers
            .filter(|(names, _)| visited_names.insert(*names))
            .map(|(names, container)| (Identity::from_container(names), container))
            .collect()
    }
}

fn iter_pod_containers(pod: &Pod) -> impl Iterator<Item = ([&str; 3], Container)> {
    let Metadata { namespace, name, creation_timestamp, .. } = &pod.metadata;
    pod.iter_started_containers().map(|status| {
        let pod_creation_time = creation_timestamp.as_microsecond();
        let container = Container {
            pod_creation_time,
            restart_count: status.restart_count,
            is_running: status.is_running(),
            finish_time: status.get_finish_time(),
            is_holder: false,
        };
        ([&**namespace, name, &status.name], container)
    })
}

/// Returns the pod that holds `lease`. Any writer of `lease` controls its `holderIdentity`, so only
/// pods in the lease's namespace match, unless that namespace is `kube-system`.
fn find_holder_pod<'p>(
    lease: &Lease,
    pods_by_host: &foldhash::HashMap<&str, Vec<&'p Pod>>,
) -> Result<&'p Pod, SkipReason> {
    if lease.spec.holder_identity.is_empty() {
        return Err(SkipReason::NoHolder);
    }
    let host = strip_holder_suffix(&lease.spec.holder_identity);
    let Metadata { namespace, name, .. } = &lease.metadata;
    let pods = |host| pods_by_host.get(host).into_iter().flatten().copied();
    let pods_with_name = || pods(host).filter(|pod| pod.metadata.name == host);
    let is_in_lease_namespace = |pod: &&Pod| pod.metadata.namespace == *namespace;
    // A `hostNetwork` pod, such as a static control plane pod, has its node's host name.
    let pods_on_node =
        pods(get_first_dns_label(host)).filter(is_in_lease_namespace).filter(|pod| {
            get_first_dns_label(&pod.spec.node_name) == get_first_dns_label(host)
                && pod
                    .metadata
                    .name
                    .strip_prefix(name)
                    .is_some_and(|suffix| suffix.starts_with('-'))
        });
    let mut matching_pods: Vec<_> = pods_with_name().filter(is_in_lease_namespace).collect();
    if matching_pods.is_empty() {
        matching_pods.extend(pods_on_node);
    }
    if matching_pods.is_empty() && namespace == "kube-system" {
        matching_pods.extend(pods_with_name());
    }
    matching_pods.dedup_by(|left, right| std::ptr::eq(*left, *right));
    match matching_pods[..] {
        [pod] => Ok(pod),
        [] if pods_with_name().next().is_some() => Err(SkipReason::OtherNamespace),
        [] => Err(SkipReason::NoMatchingPod),
        _ => Err(SkipReason::Ambiguous { pod_count: matching_pods.len() }),
    }
}

fn get_first_dns_label(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn build_pod(key: &str, owner: [&str; 2], node: &str) -> Value {
        let (namespace, name) = key.split_once('/').unwrap();
        let [kind, owner] = owner;
        let labels = json!({"pod-template-hash": owner.rsplit('-').next()});
        json!({
            "metadata": {"namespace": namespace, "name": name, "labels": labels, "ownerReferences": [{"kind": kind, "name": owner, "controller": true}]},
            "spec": {"nodeName": node, "hostNetwork": kind == "Node"},
            "status": {"containerStatuses": [{"name": "main", "state": {"running": {}}}]},
        })
    }

    #[test]
    fn holder_lookup_is_restricted_to_the_lease_namespace() {
        let pods = json!([
            build_pod("shop/cart-1a-x", ["ReplicaSet", "cart-1a"], "a"),
            build_pod("shop/cart-2b-y", ["ReplicaSet", "cart-2b"], "a"),
            build_pod("shop/till-1a-z", ["ReplicaSet", "till-1a"], "a"),
            build_pod("bank/vault-0", ["StatefulSet", "vault"], "a"),
            build_pod("bank/twin-0", ["StatefulSet", "other-twin"], "a"),
            build_pod("shop/twin-0", ["StatefulSet", "twin"], "a"),
            build_pod("kube-system/kube-scheduler-a.example", ["Node", "a.example"], "a.example"),
            build_pod("kube-system/kube-scheduler-b.example", ["Node", "b.example"], "b.example"),
            build_pod("kube-system/etcd-a.example", ["Node", "a.example"], "a.example"),
        ]);
        let cases: [(&str, &str, &[&str]); 7] = [
            ("shop/cart", "cart-2b-y_7f3a", &["cart-2b-y", "cart-1a-x"]),
            ("shop/lock", "twin-0", &["twin-0"]),
            ("shop/lock", "vault-0", &[]),
            ("kube-system/lock", "vault-0_7f3a", &["vault-0"]),
            ("kube-system/lock", "twin-0", &[]),
            (
                "kube-system/kube-scheduler",
                "b_7f3a",
                &["kube-scheduler-b.example", "kube-scheduler-a.example"],
            ),
            ("kube-system/kube-scheduler", "ip-192-0-2-7_7f3a", &[]),
        ];
        for (lease, holder, expected) in cases {
            let mut selection = Selection::default();
            let (namespace, name) = lease.split_once('/').unwrap();
            let lease = json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"holderIdentity": holder}});
            selection
                .leases
                .apply_event("", StoreEvent::Changed(serde_json::from_value(lease).unwrap()));
            selection
                .candidate_pods
                .apply_event("", StoreEvent::Listed(serde_json::from_value(pods.clone()).unwrap()));
            let matching_pods = selection
                .select_containers(&KubeInputSpec::default(), |_| false, &mut BTreeSet::new())
                .into_iter()
                .filter_map(|(identity, _)| identity.pod);
            assert_eq!(matching_pods.collect::<Vec<_>>(), expected, "{holder}");
        }
    }
}
