image:
  # Where you pushed the image that `docker build` or deploy/image/build.sh made. It is required.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. They must be in the runs' namespace too.
  pullSecrets: []

database:
  # Your PostgreSQL, 14 or later. It is required, unless `trial.enabled` is set.
  host: ""
  port: 5432
  name: paddock
  sslMode: verify-full
  # A Secret whose `ca.crt` signed the server's certificate, if that is not publicly trusted.
  caSecret: ""
  # A Secret with the `username` and `password` of a role that owns the database and may create roles.
  # Only the set-up Job is given it.
  adminSecret: ""
  # The services' roles are PREFIX_policy and so on. By default it follows the namespace and the release.
  # If two clusters have both of those and a database server in common, give each its own.
  rolePrefix: ""
  # One PostgreSQL pod in the chart, with no backup and no failover.
  trial:
    enabled: false
    image: postgres:17
    storage: 8Gi
    # By default, the cluster's.
    storageClass: ""

keys:
  # By default, the chart makes the Secret RELEASE-keys once, and keeps it through upgrades and an uninstall.
  # A tool that renders the chart without reading the cluster, such as Argo CD, would make new keys each time.
  # For those, make the Secret yourself, as the operator's page shows, and name it here.
  existingSecret: ""

tls:
  # A cert-manager issuer that puts its own certificate in `ca.crt`, such as {kind: Issuer, name: my-ca}.
  # Without one, the chart makes an authority, and certificates that last ten years.
  issuerRef: {}

# The one address for clients. It speaks gRPC over TLS.
api:
  serviceType: ClusterIP
  clusterIP: ""
  serviceAnnotations: {}
  # More names and IP addresses for its certificate. `localhost` and the Service's names are always there.
  hosts: []
  # NetworkPolicy peers that may reach it. Empty means any.
  from: []

# The web pages. They are served over TLS, on port 7400 of the Service RELEASE-console.
console:
  # The address that people open, such as that of your ingress. The default suits `kubectl port-forward`.
  url: https://localhost:7400
  serviceType: ClusterIP
  serviceAnnotations: {}
  # NetworkPolicy peers that may reach it. Empty means any.
  from: []

# Single sign-on. At the provider, allow the redirect URI CONSOLE_URL/sign-in/callback.
oidc:
  issuer: ""
  clientId: ""
  # A Secret whose `secret` is the client's, if it has one.
  clientSecret: ""
  # A Secret whose `ca.crt` signed the provider's certificate, if that is not publicly trusted.
  caSecret: ""
  scopes: openid profile email
  groupsClaim: groups
  # Such as {platform: admin, developers: approver, staff: viewer}. Whoever is in none of these cannot sign in.
  roles: {}

notifications:
  # A Secret that has a `webhooks.json`.
  secret: ""

# These apply to policy, secrets, interactions, runs, the gateway and the console.
services:
  replicas: 2
  # With this, `replicas` is the least number. It needs the cluster's metrics server.
  autoscaling:
    enabled: false
    maxReplicas: 6
    cpuPercent: 70
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 1Gi}
  # Calls in a second from one identity to one replica.
  rateLimit: 1000
  # Calls that one replica works on at a time. More are refused, and can be retried.
  maxInFlight: 4096
  # How long a pod goes on serving after it has been told to stop, while the Services catch up.
  drainSeconds: 5

runner:
  replicas: 2
  # Runs at one time, for each replica.
  slots: 16
  # How long a replica that is being replaced lets its runs go on. Those that it then stops are tried again.
  graceSeconds: 3600
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  # The companies whose runs it takes, by name or id. With none, only the operator's own. Each can read every repository below.
  companies: []
  # HTTPS URLs by name, for runs that wakes start, such as {app: "https://example.com/acme/app.git"}.
  repositories: {}
  # A Secret whose `netrc` has the credentials for those. No run's pod is given it.
  gitSecret: ""
  # More options of `paddock runner`, such as --egress=npm.
  args: []

# The pods that agents run in.
runs:
  # By default, RELEASE-runs. The chart makes it, with Pod Security `restricted`.
  namespace: ""
  # For agents that name none. By default Paddock's own, which has a shell and git.
  image: ""
  # Such as gvisor or kata. Without one, an agent shares its node's kernel.
  runtimeClassName: ""
  memory: 4GiB
  disk: 8GiB
  requests: {cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi}
  nodeSelector: {}
  tolerations: []

tracing:
  # An OTLP endpoint, such as http://collector.monitoring:4318.
  endpoint: ""
  protocol: http/protobuf
  # For the console: a trace's page, such as https://jaeger.example.com/trace/{id}.
  link: ""

monitoring:
  # For the Prometheus operator: a PodMonitor, and the alerts as a PrometheusRule.
  operator: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  labels: {}
  # NetworkPolicy peers that may read /metrics. Empty means any.
  from: []

# Without cluster DNS, the services find each other by the Service variables.
clusterDns: true

# These apply to every pod of Paddock's own.
env: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
