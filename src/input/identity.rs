//! The name and Kubernetes labels of a stream or source, and their derivation from a file path.

use std::path::Path;

use crate::saved;
use crate::text::sanitize_label;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: String,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
}

impl Identity {
    pub fn from_name(name: &str) -> Self {
        Self { name: sanitize_label(name, &[]), ..Self::default() }
    }

    pub(super) fn from_container(names: [&str; 3]) -> Self {
        let [namespace, pod, container] = names.map(|name| Some(name.to_owned()));
        Self { name: names.join("/"), namespace, pod, container }
    }

    /// Derives the identity from a container log path, or else uses `input_path` as the name.
    /// `real_path` is `input_path` with symlinks resolved.
    pub(super) fn from_file(input_path: &Path, real_path: &Path) -> Self {
        let names = parse_container_path(real_path).or_else(|| parse_container_path(input_path));
        names.map_or_else(|| Self::from_name(&input_path.to_string_lossy()), Self::from_container)
    }

    /// Whether the stream is the log of a single container.
    pub fn is_container(&self) -> bool {
        self.container.is_some()
    }

    /// The labels that identify the source's series.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, String)> {
        let names =
            [("namespace", &self.namespace), ("pod", &self.pod), ("container", &self.container)];
        let present_labels =
            names.into_iter().filter_map(|(label, name)| Some((label, name.clone()?)));
        [("source", self.name.clone())].into_iter().chain(present_labels)
    }

    pub fn save(&self) -> saved::Identity {
        let Self { name, namespace, pod, container } = self.clone();
        saved::Identity { name, namespace, pod, container }
    }

    pub fn restore(saved: saved::Identity) -> Self {
        let saved::Identity { name, namespace, pod, container } = saved;
        Self { name, namespace, pod, container }
    }
}

/// Parses the namespace, pod and container from `path`, if it has a known directory layout.
fn parse_container_path(path: &Path) -> Option<[&str; 3]> {
    let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    let names = match parts[..] {
        // The layout of an OpenShift must-gather archive.
        [.., "namespaces", namespace, "pods", pod, container, _, "logs", _]
        | [.., "namespaces", namespace, "pods", pod, container, _, "logs", "rotated", _] => {
            [namespace, pod, container]
        }
        // The layout of a support bundle.
        [.., "cluster-resources", "pods", "logs", namespace, pod, file] => {
            let container =
                file.strip_suffix(".log").filter(|name| !name.ends_with("-logs-errors"))?;
            [namespace, pod, container.strip_suffix("-previous").unwrap_or(container)]
        }
        // The kubelet's `NAMESPACE_POD_UID/CONTAINER/N.log`.
        [.., pod, container, file] if parse_restart_count(file).is_some() => {
            let [namespace, pod, _] = split_three_names(pod)?;
            [namespace, pod, container]
        }
        // The kubelet's symlinks, `POD_NAMESPACE_CONTAINER-ID.log`.
        [.., directory, file] => {
            let (names, id) = file.strip_suffix(".log")?.rsplit_once('-')?;
            let [pod, namespace, container] = split_three_names(names)?;
            let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            (is_id || directory == "containers").then_some([namespace, pod, container])?
        }
        _ => return None,
    };
    names.into_iter().all(is_valid_name).then_some(names)
}

/// Parses the restart count from the kubelet log file name `name`, such as `3.log`.
pub(super) fn parse_restart_count(name: &str) -> Option<u32> {
    name.strip_suffix(".log")?.parse().ok()
}

fn split_three_names(text: &str) -> Option<[&str; 3]> {
    let names: [&str; 3] = text.split('_').collect::<Vec<_>>().try_into().ok()?;
    names.into_iter().all(is_valid_name).then_some(names)
}

fn is_valid_name(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_layouts_yield_the_same_container_identity() {
        for path in [
            "/var/log/pods/shop_cart-0_11aa/manager/3.log",
            &format!("/var/log/containers/cart-0_shop_manager-{}.log", "0a".repeat(32)),
            "/gather/namespaces/shop/pods/cart-0/manager/manager/logs/previous.log",
            "/gather/namespaces/shop/pods/cart-0/manager/manager/logs/rotated/0.log",
            "/bundle/cluster-resources/pods/logs/shop/cart-0/manager-previous.log",
        ] {
            assert_eq!(
                Identity::from_file(path.as_ref(), path.as_ref()).name,
                "shop/cart-0/manager"
            );
        }
        let other = Path::new("/tmp/my_test_run-1.log");
        assert_eq!(Identity::from_file(other, other).name, "/tmp/my_test_run-1.log");
    }
}
