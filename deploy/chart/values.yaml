image:
  # Required. The repository that you pushed the image to, after building it with `docker build` or
  # deploy/image/build.sh.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of image pull Secrets. They must also exist in the namespace of the runs.
  pullSecrets: []

database:
  # The host of your PostgreSQL server, version 14 or later. Required unless `trial.enabled` is set.
  host: ""
  port: 5432
  name: paddock
  sslMode: verify-full
  # A Secret whose `ca.crt` signed the server's certificate, if that is not publicly trusted.
  caSecret: ""
  # A Secret with the `username` and `password` of a role that owns the database and may create
  # roles. Only the setup Job receives it.
  adminSecret: ""
  # The services' roles are named PREFIX_policy, PREFIX_secrets and so on. The default prefix is
  # derived from the namespace and the release name. Set it if two clusters share a database server
  # and use the same namespace and release name.
  rolePrefix: ""
  # Runs a single PostgreSQL pod as part of the chart. It has no backup and no failover.
  trial:
    enabled: false
    image: postgres:17
    storage: 8Gi
    # The default is the cluster's default storage class.
    storageClass: ""

keys:
  # By default, the chart creates the Secret RELEASE-keys once, and keeps it through upgrades and an
  # uninstall. A tool that renders the chart without reading the cluster, such as Argo CD, would
  # generate new keys every time. With such a tool, create the Secret yourself, as
  # docs/operations/operations.md shows, and give its name here.
  existingSecret: ""

tls:
  # A cert-manager issuer, such as {kind: Issuer, name: my-ca}. It must put its own certificate in
  # `ca.crt`. Without an issuer, the chart creates its own CA and certificates that last ten years.
  issuerRef: {}

# The router, which is the one address that clients call. It serves gRPC over TLS, on port 7410 of
# the Service RELEASE-gateway.
api:
  serviceType: ClusterIP
  clusterIP: ""
  serviceAnnotations: {}
  # Extra host names and IP addresses for the router's certificate. It always includes `localhost`
  # and the Service's names.
  hosts: []
  # The NetworkPolicy peers that may reach the router. An empty list allows everyone.
  from: []

# The web console. It is served over TLS, on port 7400 of the Service RELEASE-console.
console:
  # The URL that people open, such as that of your ingress. The default works with
  # `kubectl port-forward`.
  url: https://localhost:7400
  serviceType: ClusterIP
  serviceAnnotations: {}
  # The NetworkPolicy peers that may reach the console. An empty list allows everyone.
  from: []

# Single sign-on. At the provider, allow the redirect URI CONSOLE_URL/sign-in/callback.
oidc:
  issuer: ""
  clientId: ""
  # A Secret whose key `secret` holds the client secret, if the client has one.
  clientSecret: ""
  # A Secret whose `ca.crt` signed the provider's certificate, if that is not publicly trusted.
  caSecret: ""
  scopes: openid profile email
  groupsClaim: groups
  # The role for each group, such as {platform: admin, developers: approver, staff: viewer}. A person
  # who is in none of these groups cannot sign in.
  roles: {}

notifications:
  # A Secret with the key `webhooks.json`.
  secret: ""

credentialCommands:
  # A Secret with the key `commands.json`. The programs that it names must be in the image.
  secret: ""

# These settings apply to the four services (policy, secrets, interactions and runs), the router and
# the console.
services:
  replicas: 2
  # With autoscaling, `replicas` is the minimum. It needs the cluster's metrics server.
  autoscaling:
    enabled: false
    maxReplicas: 6
    cpuPercent: 70
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 1Gi}
  # How many calls per second one identity may make to one replica.
  rateLimit: 1000
  # How many calls one replica handles at a time. It refuses any more, and clients may retry them.
  maxInFlight: 4096
  # How long a pod keeps serving after it is told to stop, so that its Service has time to stop
  # sending it calls.
  drainSeconds: 5

runner:
  replicas: 2
  # How many runs each replica carries out at a time.
  slots: 16
  # How long a replica that is being replaced waits for its runs to finish. Any runs that it then has
  # to stop are retried.
  graceSeconds: 3600
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  # The companies whose runs the runner takes, by name or id. The default is only the operator's
  # company. Each of them can read every repository below.
  companies: []
  # The repositories that issues can check out, as names with HTTPS URLs, such as
  # {app: "https://example.com/acme/app.git"}.
  repositories: {}
  # A Secret whose key `netrc` holds the credentials for those repositories. No run's pod receives it.
  gitSecret: ""
  # Extra options for `paddock runner`, such as --egress=npm.
  args: []

# The pods that agents run in.
runs:
  # The default is RELEASE-runs. The chart creates it, with the Pod Security level `restricted`.
  namespace: ""
  # The image for agents that do not name one. The default is Paddock's own, which has a shell and git.
  image: ""
  # A RuntimeClass such as gvisor or kata. Without one, an agent shares its node's kernel.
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
  # The URL of a trace, for the console's links, such as https://jaeger.example.com/trace/{id}.
  link: ""

monitoring:
  # Creates a PodMonitor, and a PrometheusRule with the alerts, for the Prometheus operator.
  operator: false
  # Creates a ConfigMap with a dashboard, for Grafana's sidecar to load.
  dashboard: false
  labels: {}
  # The NetworkPolicy peers that may read /metrics. An empty list allows everyone.
  from: []

# Set this to false if the cluster has no DNS. The services then find each other through the
# environment variables that Kubernetes sets for each Service.
clusterDns: true

# These settings apply to all of Paddock's own pods, and not to the pods of runs.
env: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
