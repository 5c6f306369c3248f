# docs/kubernetes.md explains these.

image:
  repository: localhost/ironctl-server
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 3
# The most that there may ever be. Changing it replaces every pod.
maxReplicas: 32

# userNamespace, or privileged for a cluster that has no user namespaces for pods.
rights: userNamespace
# A Localhost profile will do if it allows what docs/kubernetes.md lists.
seccompProfile: {type: Unconfined}
appArmorProfile: {type: Unconfined}
seLinuxOptions: {}

# Name at least one of these Secrets. The first has the key clients.json, and the second the key token.
clientsSecret: ""
tokenSecret: ""

tls:
  secret: ""  # of the type kubernetes.io/tls
  # Whether replicas verify each other by its ca.crt, and not by its certificate's own chain.
  hasCa: false
  # By which clients call the service. The certificate must have the first. With none, the Service's names.
  serverNames: []

# ironctl's policy file, or the name of a ConfigMap of yours that has it as policy.json.
policy:
  version: 1
policyConfigMap: ""

# Each is {tag: NAME, file: ARCHIVE} for an archive on imagesVolume, or {pull: REFERENCE}.
images: []
imagesVolume: {}

# For each replica. The pod's limit on memory is memoryMiB plus headroomMiB.
budget:
  memoryMiB: 7168
  headroomMiB: 1024
  cpus: 8
  sessions: 200
# Commands mostly wait, so this may be well below budget.cpus.
cpuRequest: 2

# How long a replica that is being replaced goes on for its sessions, and then for its last calls.
sessionGraceSeconds: 300
callGraceSeconds: 630
# How long the Service takes to notice that a replica is ending.
drainDelaySeconds: 10
extraArgs: []

# The images and the audit log. With a size, they are on a PersistentVolume and outlast the pod.
storage:
  size: ""
  className: ""

service:
  type: ClusterIP
  port: 9000
  annotations: {}
clusterDomain: cluster.local
# "[::]" on a cluster with IPv6.
listenAddress: 0.0.0.0

maxUnavailable: 1

autoscaling:
  enabled: false
  minReplicas: 2
  # Needs an adapter that serves ironctl_budget_used_ratio as a custom metric. Empty for none.
  budgetUsedRatio: 700m
  # Needs metrics-server. It is a percentage of cpuRequest; 0 for none.
  cpuUtilization: 0

networkPolicy:
  enabled: true
  # Who may call, besides the replicas. By default, the pods of this namespace.
  from:
    - podSelector: {}
  # Where the pods may connect, besides DNS and each other: a registry, and the hosts that the policy allows.
  egress: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
