# What a FluxInstance's `sync` stands for. It is a Go template, whose data is that `sync` with its defaults.
apiVersion: source.toolkit.fluxcd.io/v1
kind: {{ toJson .kind }}
metadata: {name: {{ toJson .name }}, namespace: {{ toJson .namespace }}}
spec:
  interval: 1m
  {{- with .pullSecret }}
  secretRef: {name: {{ toJson . }}}
  {{- end }}
  {{- with .provider }}
  provider: {{ toJson . }}
  {{- end }}
  {{- if eq .kind "Bucket" }}
  endpoint: {{ toJson .url }}
  bucketName: {{ toJson .ref }}
  {{- else }}
  url: {{ toJson .url }}
  ref:
    {{ eq .kind "GitRepository" | ternary "name" "tag" }}: {{ toJson .ref }}
  {{- end }}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: {{ toJson .name }}, namespace: {{ toJson .namespace }}}
spec:
  interval: 10m
  prune: true
  path: {{ toJson .path }}
  sourceRef: {kind: {{ toJson .kind }}, name: {{ toJson .name }}}
