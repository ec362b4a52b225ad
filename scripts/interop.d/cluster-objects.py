"""Writes the nodes and running pods of a made-up cluster straight into an API server's etcd.

    cluster-objects.py ETCD_URL NODES PODS

Through the API, each pod would take two requests, since its status cannot be set when it is made. Twenty pods share
an image, and all have the same sidecar. Every second node is arm64.
"""

import base64
import hashlib
import json
import sys
import urllib.request
import uuid

TIME = "2026-01-01T00:00:00Z"
PODS_OF_IMAGE = 20
SIDECAR = "registry.example/mesh/proxy:1.0"


def digest(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def image_id(image):
    return image.rsplit(":", 1)[0] + "@" + digest(image)


def metadata(name, labels):
    uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, name))
    return {"name": name, "uid": uid, "creationTimestamp": TIME, "labels": labels}


def node(number):
    arch = ["amd64", "arm64"][number % 2]
    images = [f"registry.example/team/app-{app}:1.0" for app in range(40)] + ["registry.k8s.io/pause:3.10"]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata(f"node-{number}", {"kubernetes.io/arch": arch, "kubernetes.io/os": "linux"}),
        "status": {
            "nodeInfo": {"architecture": arch, "operatingSystem": "linux"},
            "images": [{"names": [image_id(image), image], "sizeBytes": 1 << 20} for image in images],
        },
    }


def container(name, image):
    return {
        "name": name,
        "image": image,
        "env": [{"name": f"SETTING_{index}", "value": digest(f"{name}{index}")} for index in range(12)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    }


def container_status(pod_name, name, image):
    return {
        "name": name,
        "image": image,
        "imageID": image_id(image),
        "containerID": "containerd://" + digest(pod_name + name)[7:],
        "ready": True,
        "state": {"running": {"startedAt": TIME}},
    }


def field_names(value):
    """The shape of `managedFields`, which is a large part of a real pod."""
    if isinstance(value, dict):
        return {f"f:{key}": field_names(inner) for key, inner in value.items()}
    if isinstance(value, list):
        named = [item for item in value if "name" in item]
        return {"k:" + json.dumps({"name": item["name"]}): field_names(item) for item in named}
    return {}


def pod(number, nodes):
    app = f"app-{number // PODS_OF_IMAGE}"
    name = f"{app}-{number}"
    images = {"main": f"registry.example/team/{app}:1.0", "proxy": SIDECAR}
    conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
    body = {
        "spec": {
            "nodeName": f"node-{number % nodes}",
            "containers": [container(*entry) for entry in images.items()],
            "volumes": [{"name": "config", "configMap": {"name": app}}],
            "tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}],
        },
        "status": {
            "phase": "Running",
            "conditions": [{"type": kind, "status": "True", "lastTransitionTime": TIME} for kind in conditions],
            "containerStatuses": [container_status(name, *entry) for entry in images.items()],
        },
    }
    owner = {"apiVersion": "example.org/v1", "kind": "App", "name": app, "uid": metadata(app, {})["uid"]}
    managed = {"manager": "operator", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    head = metadata(name, {"app": app}) | {"namespace": "default", "ownerReferences": [owner]}
    head["managedFields"] = [managed | {"fieldsV1": field_names(body)}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": head} | body


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def store(etcd, folder, count, make):
    for first in range(0, count, 100):
        puts = []
        for item in map(make, range(first, min(first + 100, count))):
            key = f"/registry/{folder}/{item['metadata']['name']}"
            puts.append({"requestPut": {"key": encoded(key), "value": encoded(json.dumps(item))}})
        urllib.request.urlopen(f"{etcd}/v3/kv/txn", json.dumps({"success": puts}).encode()).close()


def main():
    etcd = sys.argv[1]
    nodes = int(sys.argv[2])
    store(etcd, "minions", nodes, node)
    store(etcd, "pods/default", int(sys.argv[3]), lambda number: pod(number, nodes))


main()
