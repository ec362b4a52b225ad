# All that `stowage cluster sync` and `stowage preflight --cluster` read. It has no Secret and no ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-cluster-sync
rules:
  # This namespace's UID tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes, pods, podtemplates, replicationcontrollers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets, controllerrevisions]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  # The rest is read only where it is installed.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, helmrepositories, helmcharts]
    verbs: [list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list]
  - apiGroups: [fluxcd.controlplane.io]
    resources: [fluxinstances]
    verbs: [list]
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets]
    verbs: [list]
  - apiGroups: [helm.cattle.io]
    resources: [helmcharts]
    verbs: [list]
