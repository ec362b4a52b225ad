# GPUs, Kubeflow and model serving. The first entry that fits an operator's image and tag counts.
operators:
  # NVIDIA's GPU operator: controllers/object_controls.go. A ClusterPolicy names each image in parts, but the
  # operator adds the node's operating system to the tag of each that has a kernel module. No manifest tells
  # ${os}, so such an image is left for the user to complete.
  - image: nvcr.io/nvidia/gpu-operator
    semver: ">=23.9, <26.8"
    resources:
      - kind: ClusterPolicy.nvidia.com
        unless: ["spec.driver.enabled=false"]
        starts: ["${spec.driver.repository}/${spec.driver.image}:${spec.driver.version}-${os}"]
        doubt: it ends the driver's tag with the node's operating system, such as ubuntu22.04
      - kind: NVIDIADriver.nvidia.com
        starts: ["${spec.repository}/${spec.image}:${spec.version}-${os}"]
        doubt: it ends the driver's tag with the node's operating system, such as ubuntu22.04
      - kind: ClusterPolicy.nvidia.com
        when: [spec.gds.enabled]
        starts: ["${spec.gds.repository}/${spec.gds.image}:${spec.gds.version}-${os}"]
      - kind: ClusterPolicy.nvidia.com
        when: [spec.gdrcopy.enabled]
        starts: ["${spec.gdrcopy.repository}/${spec.gdrcopy.image}:${spec.gdrcopy.version}-${os}"]
      - kind: ClusterPolicy.nvidia.com
        when: [spec.vgpuManager.enabled]
        starts: ["${spec.vgpuManager.repository}/${spec.vgpuManager.image}:${spec.vgpuManager.version}-${os}"]

  # Knative Serving: pkg/reconciler/revision/resources. Its ConfigMap names the one sidecar. Its releases name
  # their images by digest alone, and its programs share one role.
  - image:
      - gcr.io/knative-releases/knative.dev/serving/cmd/activator
      - gcr.io/knative-releases/knative.dev/serving/cmd/autoscaler
      - gcr.io/knative-releases/knative.dev/serving/cmd/autoscaler-hpa
      - gcr.io/knative-releases/knative.dev/serving/cmd/controller
      - gcr.io/knative-releases/knative.dev/serving/cmd/default-domain
      - gcr.io/knative-releases/knative.dev/serving/cmd/webhook
      - gcr.io/knative-releases/knative.dev/net-istio/cmd/controller
      - gcr.io/knative-releases/knative.dev/net-istio/cmd/webhook
    starts: []

  # KServe: its ConfigMap and its serving runtimes name the images. UpdateImageTag in
  # pkg/controller/v1beta1/inferenceservice/utils changes a runtime's tag.
  - image: docker.io/kserve/kserve-controller
    semver: ">=0.16, <0.21"
    resources:
      - kind: InferenceService.serving.kserve.io
        unless: [spec.predictor.containers]
        doubt: it may replace the runtime's tag with runtimeVersion, or add -gpu to it
  - image: [docker.io/kserve/llmisvc-controller, docker.io/kserve/kserve-localmodel-controller]
    semver: ">=0.16, <0.21"
    starts: []
  - image: ghcr.io/kserve/models-web-app
    semver: ">=0.16, <1.1"
    starts: []

  # Kubeflow's notebooks, profiles and web pages: components/ in kubeflow/kubeflow. Their ConfigMaps name the images.
  - image:
      - ghcr.io/kubeflow/kubeflow/jupyter-web-app
      - ghcr.io/kubeflow/kubeflow/kfam
      - ghcr.io/kubeflow/kubeflow/notebook-controller
      - ghcr.io/kubeflow/kubeflow/poddefaults-webhook
      - ghcr.io/kubeflow/kubeflow/profile-controller
      - ghcr.io/kubeflow/kubeflow/tensorboard-controller
      - ghcr.io/kubeflow/kubeflow/tensorboards-web-app
      - ghcr.io/kubeflow/kubeflow/volumes-web-app
    semver: "~1.10"
    starts: []
  - image: ghcr.io/kubeflow/kubeflow/pvcviewer-controller
    semver: "~1.10"
    resources:
      - kind: PVCViewer.kubeflow.org
        unless: [spec.podSpec]
        starts: ["docker.io/filebrowser/filebrowser:latest"]

  # Kubeflow Pipelines: backend/src/v2/compiler/argocompiler and backend/src/crd/controller. Variables name the
  # driver and the launcher. The images of a pipeline's own steps come with that pipeline.
  - image:
      - ghcr.io/kubeflow/kfp-api-server
      - ghcr.io/kubeflow/kfp-frontend
      - ghcr.io/kubeflow/kfp-scheduled-workflow-controller
    semver: "~2.16"
    starts: []
  - image: ghcr.io/kubeflow/kfp-viewer-crd-controller
    semver: "~2.16"
    resources:
      - kind: Viewer.kubeflow.org
        unless: [spec.tensorboardSpec.tensorflowImage]
        starts: ["docker.io/tensorflow/tensorflow:1.13.2"]

  # Katib: its ConfigMap names the algorithms and the collectors.
  - image: [ghcr.io/kubeflow/katib/katib-controller, ghcr.io/kubeflow/katib/katib-ui]
    semver: ">=0.17, <0.20"
    starts: []

  # Kubeflow Trainer: a runtime names its images, except that of the Flux scheduler in pkg/constants.
  - image: ghcr.io/kubeflow/trainer/trainer-controller-manager
    semver: ">=2.0, <2.4"
    resources:
      - kind: [TrainingRuntime.trainer.kubeflow.org, ClusterTrainingRuntime.trainer.kubeflow.org]
        when: [spec.mlPolicy.flux]
        starts: ["ghcr.io/converged-computing/flux-view-ubuntu:tag-jammy"]

  # The Spark operator and JobSet make pods only from the images in their resources.
  - image: ghcr.io/kubeflow/spark-operator/controller
    semver: "^2.1"
    starts: []
  - image: registry.k8s.io/jobset/jobset
    semver: ">=0.8, <0.13"
    starts: []

# Without the operating system, these parts name no image. The GPU operator's entry above stands for them.
rules:
  - {kind: ClusterPolicy, path: spec.driver.repository, ignore: true}
  - {kind: ClusterPolicy, path: spec.driver.image, ignore: true}
  - {kind: ClusterPolicy, path: spec.gds.repository, ignore: true}
  - {kind: ClusterPolicy, path: spec.gds.image, ignore: true}
  - {kind: ClusterPolicy, path: spec.gdrcopy.repository, ignore: true}
  - {kind: ClusterPolicy, path: spec.gdrcopy.image, ignore: true}
  - {kind: ClusterPolicy, path: spec.vgpuManager.repository, ignore: true}
  - {kind: ClusterPolicy, path: spec.vgpuManager.image, ignore: true}
  - {kind: NVIDIADriver, path: spec.repository, ignore: true}
  - {kind: NVIDIADriver, path: spec.image, ignore: true}
