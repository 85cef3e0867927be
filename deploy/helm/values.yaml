image:
  # Build the Dockerfile and push the image to your own registry.
  repository: ""
  tag: ""  # the chart's appVersion if empty
  pullSecrets: []

# The text of driftbell.yaml, as in: --set-file config=driftbell.yaml
# Pods pick up a change within about a minute, with no restart.
config: ""
# The text of files that lie beside it, such as eval sets, by name. All must fit in 1 MB.
files: {}

# Variables that are secret: those that the config names, DRIFTBELL_TOKEN and DRIFTBELL_READ_TOKEN.
# Name a Secret that has them, or give them here and the chart makes one.
existingSecret: ""
secrets: {}
# Other variables, such as DRIFTBELL_USER_HEADER.
env: {}

# With no Secret named here, there is one pod, with SQLite on a volume.
postgres:
  secret: ""
  key: url
replicas: 1
storage:
  size: 5Gi
  className: ""

ingress:
  host: ""  # no Ingress if empty
  className: ""
  tlsSecret: ""
  annotations: {}

# For the Prometheus Operator. It signs in with DRIFTBELL_READ_TOKEN.
serviceMonitor:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
# For cloud sign-in by workload identity.
serviceAccountName: ""
podLabels: {}
# For larger eval sets, a harness, or secrets in files.
volumes: []
volumeMounts: []
