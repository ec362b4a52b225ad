//! Works out which workloads may create pods, from the roles that their service accounts are bound to.

/// The resources that are pods or make them, each with its API group.
const MAKE_PODS: [(&str, &[&str]); 4] = [
    ("", &["pods", "replicationcontrollers"]),
    ("apps", &["deployments", "statefulsets", "daemonsets", "replicasets"]),
    ("extensions", &["deployments", "daemonsets", "replicasets"]),
    ("batch", &["jobs", "cronjobs"]),
];

/// Whether a rule for this group and resource, either of which may be `*`, covers something that makes pods.
pub fn makes_pods(group: &str, resource: &str) -> bool {
    let mut of_group = MAKE_PODS.iter().filter(|(own, _)| group == "*" || *own == group);
    of_group.any(|(_, resources)| resource == "*" || resources.contains(&resource))
}
