//! Inputs from the Kubernetes API: a watch on leases, and pod logs.
//!
//! Requests run on a dedicated thread and only queue their responses. A stream drains its queue
//! when it is read, so its checkpoint never includes lines or events that have not been counted.
//!
//! A *holder* is the pod that a lease's `holderIdentity` names. A *run* is one execution of a
//! container between restarts. A *backlog* is the part of a log that exists when it is requested.
//! An empty namespace means all namespaces.

mod admission;
mod api;
mod cluster;
mod connection_state;
mod deduplicator;
mod fetch;
mod input_spec;
mod lease_feed;
mod lease_watch;
mod objects;
mod pod_log;
mod selection;
mod task;
mod tls;
mod watch;

pub use api::KubeconfigOptions;
pub use cluster::Cluster;
pub use input_spec::KubeInputSpec;
pub use lease_watch::LeaseWatch;
pub use pod_log::PodLog;
pub use selection::Container;
