//! The kinds of Kubernetes resource that are pods, or that make pods when they are created.
//!
//! A workload whose role may create one of these can start images that no manifest names. stowage then takes
//! it for an *operator*, and must be told which images those are.

/// Kubernetes' own, by API group.
const BUILT_IN: [(&str, &[&str]); 4] = [
    ("", &["pods", "replicationcontrollers"]),
    ("apps", &["deployments", "statefulsets", "daemonsets", "replicasets"]),
    ("extensions", &["deployments", "daemonsets", "replicasets"]),
    ("batch", &["jobs", "cronjobs"]),
];

/// Custom resources that run pods or deploy manifests, in whichever API group.
const CUSTOM: [&str; 12] = [
    "applications",
    "applicationsets",
    "cronworkflows",
    "deploymentconfigs",
    "helmcharts",
    "helmreleases",
    "kustomizations",
    "pipelineruns",
    "rollouts",
    "scaledjobs",
    "taskruns",
    "workflows",
];

/// API groups in which the right to create everything makes pods, beside those of the deployers.
const CUSTOM_GROUPS: [&str; 4] = ["apps.openshift.io", "keda.sh", "serving.knative.dev", "tekton.dev"];

/// Kubernetes' own API groups that end in `.k8s.io`, and that of the Gateway API. Other projects use that
/// ending too.
const BUILT_IN_GROUPS: [&str; 17] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "gateway.networking",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// Whether an API group is one of Kubernetes' own.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}

/// Whether a rule for this group and resource, either of which may be `*`, covers something that makes pods.
pub fn makes_pods(group: &str, resource: &str) -> bool {
    if (group == "*" || !is_built_in(group)) && CUSTOM.contains(&resource) {
        return true;
    }
    if (CUSTOM_GROUPS.contains(&group) && resource == "*")
        || (group, resource) == ("serving.knative.dev", "services")
    {
        return true;
    }
    let mut of_group = BUILT_IN.iter().filter(|(own, _)| group == "*" || *own == group);
    of_group.any(|(_, resources)| resource == "*" || resources.contains(&resource))
}
