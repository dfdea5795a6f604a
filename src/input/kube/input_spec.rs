//! Parses the inputs that start with `kube:`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use globset::{Glob, GlobMatcher};

use super::api::KubeconfigOptions;

/// The leases and pod logs to read from a cluster. A namespace set that contains the empty string
/// selects all namespaces, and has no other element.
#[derive(Debug, Default)]
pub struct KubeInputSpec {
    pub kubeconfig_options: KubeconfigOptions,
    /// The label selector for `kube:pods` inputs.
    pub selector: String,
    pub(super) lease_namespaces: BTreeSet<String>,
    pub(super) leader_namespaces: BTreeSet<String>,
    pub(super) pod_namespaces: BTreeSet<String>,
    /// For each `kube:pods` input, the globs for the namespace and optionally the pod and
    /// container.
    pod_patterns: Vec<Vec<GlobMatcher>>,
}

impl KubeInputSpec {
    /// Adds `input`, given without its `kube:` prefix.
    pub fn add_input(&mut self, input: &str) -> Result<()> {
        let parts: Vec<_> = input.trim_end_matches('/').split('/').collect();
        match (&*parts[0].to_ascii_lowercase(), &parts[1..]) {
            ("", []) => {
                add_namespace(&mut self.lease_namespaces, "")?;
                add_namespace(&mut self.leader_namespaces, "")?;
            }
            ("leases", namespace @ ([] | [_])) => {
                add_namespace(&mut self.lease_namespaces, &namespace.concat())?
            }
            ("leaders", namespace @ ([] | [_])) => {
                add_namespace(&mut self.leader_namespaces, &namespace.concat())?
            }
            ("pods", patterns @ [namespace, rest @ ..]) if rest.len() <= 2 => {
                let is_glob = namespace.contains(['*', '?', '[', '{']);
                add_namespace(&mut self.pod_namespaces, if is_glob { "" } else { namespace })?;
                let patterns =
                    patterns.iter().map(|pattern| Ok(Glob::new(pattern)?.compile_matcher()));
                self.pod_patterns.push(patterns.collect::<Result<_>>()?);
            }
            _ => bail!(
                "expected kube:, kube:leases[/NAMESPACE], kube:leaders[/NAMESPACE] or kube:pods/NAMESPACE[/POD[/CONTAINER]]"
            ),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.lease_namespaces.is_empty()
            && self.leader_namespaces.is_empty()
            && self.pod_patterns.is_empty()
    }

    pub fn has_leases(&self) -> bool {
        !self.lease_namespaces.is_empty()
    }

    pub fn has_pods(&self) -> bool {
        !self.pod_patterns.is_empty()
    }

    pub(super) fn matches_container(&self, container: [&str; 3]) -> bool {
        self.pod_patterns
            .iter()
            .any(|patterns| patterns.iter().zip(container).all(|(glob, name)| glob.is_match(name)))
    }
}

fn add_namespace(namespaces: &mut BTreeSet<String>, namespace: &str) -> Result<()> {
    let namespace = if namespace == "*" { "" } else { namespace };
    ensure!(
        namespace.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')),
        "`{namespace}` is not a valid namespace name"
    );
    namespaces.insert(namespace.into());
    if namespaces.contains("") {
        namespaces.retain(String::is_empty);
    }
    Ok(())
}
