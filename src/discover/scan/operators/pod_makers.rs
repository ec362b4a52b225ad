//! The resources that are pods, or that make pods when they are created.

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

/// Whether an API group is one of Kubernetes' own. The groups of its subprojects, such as the Gateway API,
/// count too, unless they end in `x-k8s.io`.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.ends_with(".k8s.io")
}

/// Whether a rule for this group and resource, either of which may be `*`, covers something that makes pods.
pub fn makes_pods(group: &str, resource: &str) -> bool {
    if (group == "*" || !is_built_in(group)) && CUSTOM.contains(&resource) {
        return true;
    }
    let mut of_group = BUILT_IN.iter().filter(|(own, _)| group == "*" || *own == group);
    of_group.any(|(_, resources)| resource == "*" || resources.contains(&resource))
}
