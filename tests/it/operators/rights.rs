//! Which workloads count as operators.

use super::*;

fn may(group: &str, resource: &str, verb: &str) -> String {
    format!("rules: [{{apiGroups: ['{group}'], resources: ['{resource}'], verbs: ['{verb}']}}]")
}

fn is_operator(site: &Site, rights: &str) -> bool {
    site.put("fleet/app.yaml", &workload("v1")).put("fleet/rights.yaml", rights);
    let red = site.red();
    assert!(red.iter().all(|name| name == "operator HOST/operator:v1"), "{red:?}");
    !red.is_empty()
}

#[test]
fn a_right_to_create_pods_or_what_makes_them_counts_and_no_other() {
    let site = Site::new();
    for (group, resource, verb, expected) in [
        ("", "pods", "create", true),
        ("batch", "cronjobs", "*", true),
        ("*", "daemonsets", "create", true),
        ("apps", "*", "create", true),
        ("*", "*", "*", true),
        ("argoproj.io", "workflows", "create", true),
        ("helm.toolkit.fluxcd.io", "*", "create", true),
        ("tekton.dev", "*", "create", true),
        ("*", "stores", "create", true),
        ("db.example", "stores", "create", true),
        ("db.example", "*", "create", true),
        ("", "pods", "list", false),
        ("", "pods/exec", "create", false),
        ("", "configmaps", "create", false),
        ("metrics.k8s.io", "pods", "create", false),
        ("db.example", "users", "create", false),
    ] {
        let rights = cluster_role("r", &may(group, resource, verb)) + &binding("r", ACCOUNT) + DEFINITION;
        assert_eq!(is_operator(&site, &rights), expected, "{group} {resource} {verb}");
    }
}

#[test]
fn a_binding_counts_for_each_way_of_naming_the_account() {
    let site = Site::new();
    for (subject, expected) in [
        ("{kind: User, name: 'system:serviceaccount:ops:store'}", true),
        ("{kind: Group, name: 'system:serviceaccounts:ops'}", true),
        ("{kind: Group, name: 'system:serviceaccounts'}", true),
        ("{kind: ServiceAccount, name: store}", true),
        ("{kind: ServiceAccount, name: store, namespace: '${NAMESPACE}'}", true),
        ("{kind: ServiceAccount, name: store, namespace: other}", false),
        ("{kind: ServiceAccount, name: other, namespace: ops}", false),
        ("{kind: Group, name: 'system:serviceaccounts:other'}", false),
        ("{kind: User, name: store}", false),
    ] {
        assert_eq!(is_operator(&site, &binding("cluster-admin", subject)), expected, "{subject}");
    }
}

#[test]
fn a_role_may_be_aggregated_built_in_or_in_no_file() {
    let site = Site::new();
    let aggregate = |name: &str, part: &str| {
        cluster_role(
            name,
            &format!("aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{of: {part}}}}}]}}"),
        )
    };
    let roles = aggregate("outer", "inner")
        + &aggregate("inner", "jobs")
        + &aggregate("circle", "circle")
        + &aggregate("editor", "x")
            .replace("{of: x}", "{rbac.authorization.k8s.io/aggregate-to-edit: 'true'}")
        + &cluster_role("jobs", &may("batch", "jobs", "create"));
    for (role, expected) in [
        ("outer", true),
        ("edit", true),
        ("editor", true),
        ("made-by-hand", true),
        ("circle", false),
        ("view", false),
        ("system:auth-delegator", false),
    ] {
        assert_eq!(is_operator(&site, &(roles.clone() + &binding(role, ACCOUNT))), expected, "{role}");
    }
}

#[test]
fn the_rights_may_be_in_another_component() {
    let site = Site::new();
    site.put("fleet/app.yaml", &workload("v1"))
        .put(
            "base/all.yaml",
            &(binding("admin", ACCOUNT)
                + "{apiVersion: v1, kind: Pod, spec: {containers: [{image: 'HOST/db:9'}]}}"),
        )
        .write("requirements/base.yml", "components: {base: {manifests: [../base]}}");
    assert_eq!(site.red(), ["operator HOST/operator:v1".to_owned()].into());
}

#[test]
fn a_kustomization_moves_a_bindings_subjects_along_with_their_accounts() {
    let site = Site::new();
    site.put("fleet/all.yaml", &operator("v1"))
        .put("fleet/kustomization.yaml", "{namespace: prod, resources: [all.yaml]}");
    assert_eq!(site.red(), ["operator HOST/operator:v1".to_owned()].into());
}

#[test]
fn a_variable_that_only_the_cluster_knows_may_name_the_account() {
    let site = Site::new();
    let applying = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}, spec: {path: ./app, \
        sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substituteFrom: [{kind: Secret, name: site}]}}}";
    site.put("fleet/a.yaml", applying).write(".git/HEAD", "ref: refs/heads/main\n");
    for (known, unknown) in [
        ("serviceAccountName: store", "serviceAccountName: '${ACCOUNT}'"),
        (ACCOUNT, &ACCOUNT.replace("ops", "'${PLACE}'")),
    ] {
        site.put("app/all.yaml", &operator("v1").replace(known, unknown));
        assert_eq!(site.red(), ["operator HOST/operator:v1".to_owned()].into(), "{unknown}");
    }
}
