//! Packs: the rule files in `rules/`, embedded in the binary and loaded in the order of [`PACKS`].

pub struct Pack {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! packs {
    ($($name:literal,)*) => {
        [$(Pack { name: $name, text: include_str!(concat!("../../rules/", $name, ".yaml")) }),*]
    };
}

pub static PACKS: &[Pack] = &packs![
    "records",
    "formats",
    "leader-election",
    "lease-watch",
    "audit",
    "throttling",
    "workqueues",
    "controller-runtime",
    "conflicts",
    "informers",
    "events",
    "rbac",
    "deprecations",
    "panics",
    "controller-manager",
    "volumes",
    "apiserver",
    "etcd",
    "dependencies",
    "traces",
    "hive",
    "openshift",
    "argo",
    "flux",
    "cert-manager",
    "knative",
    "operator-lib",
    "java",
    "kopf",
    "kube-rs",
    "autoscalers",
    "ingress-nginx",
    "istio",
    "cilium",
    "prometheus-operator",
    "kyverno",
    "crossplane",
    "longhorn",
    "rook",
    "velero",
    "kubevirt",
];

impl Pack {
    pub fn find_by_name(name: &str) -> Result<&'static Self, String> {
        PACKS.iter().find(|pack| pack.name == name).ok_or_else(|| {
            let names: Vec<_> = PACKS.iter().map(|pack| pack.name).collect();
            format!("no built-in pack is named `{name}`; the packs are {}", names.join(", "))
        })
    }

    /// Returns `text` with each line of an `examples` block replaced by an empty line, which
    /// preserves line numbers. `examples` must be a rule's last key, indented by four spaces.
    pub(super) fn without_examples(&self) -> String {
        let mut is_example = false;
        let lines = self.text.split_inclusive('\n').map(|line| {
            is_example = line == "    examples:\n" || is_example && line.starts_with("      ");
            if is_example { "\n" } else { line }
        });
        lines.collect()
    }

    pub fn description(&self) -> &'static str {
        self.text.lines().find_map(|line| line.strip_prefix("description: ")).unwrap_or_default()
    }
}
