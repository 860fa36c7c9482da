{{/* Each role's port, and who calls it. The NetworkPolicies are made from this. */}}
{{- define "paddock.roles" -}}
policy: {port: 7411, callers: [secrets, interactions, runs, gateway, console, runner]}
secrets: {port: 7412, callers: [runs, gateway, console, runner]}
interactions: {port: 7413, callers: [runs, gateway, console, runner]}
runs: {port: 7414, callers: [gateway, console, runner]}
gateway: {port: 7410}
console: {port: 7400}
{{- end }}

{{/* The files of the key directory that each role is given. */}}
{{- define "paddock.keyFiles" -}}
policy: [policy.key, admin.token, secrets.token, interactions.token, runs.token, runner.token, gateway.token]
secrets: [secrets.key, secrets.token, master.key]
interactions: [interactions.key, interactions.token]
runs: [runs.key, runs.token]
runner: [runner.token, gateway.token]
setup: [policy.password, secrets.password, interactions.password, runs.password]
{{- end }}

{{- define "paddock.image" -}}
{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "paddock.keys" -}}
{{ .Values.keys.existingSecret | default (print .Release.Name "-keys") }}
{{- end }}

{{- define "paddock.runsNamespace" -}}
{{ .Values.runs.namespace | default (print .Release.Name "-runs") }}
{{- end }}

{{/* The rest take a list of the root and a role. */}}

{{- define "paddock.labels" -}}
{app.kubernetes.io/name: paddock, app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}, app.kubernetes.io/component: {{ last . }}}
{{- end }}

{{- define "paddock.metadata" -}}
{name: {{ (first .).Release.Name }}-{{ last . }}, namespace: {{ (first .).Release.Namespace | quote }}, labels: {{ include "paddock.labels" . }}}
{{- end }}

{{- define "paddock.host" -}}
{{- $root := first . }}{{ $name := print $root.Release.Name "-" (last .) }}
{{- if $root.Values.clusterDns }}{{ $name }}.{{ $root.Release.Namespace }}.svc{{ else }}$({{ $name | upper | replace "-" "_" }}_SERVICE_HOST){{ end }}
{{- end }}

{{- define "paddock.databaseUrl" -}}
{{- $root := first . }}{{ $database := $root.Values.database }}
{{- if $database.trial.enabled -}}
postgres://{{ include "paddock.host" (list $root "postgres") }}:5432/{{ $database.name }}?sslmode=verify-ca&sslrootcert=/etc/paddock/database/ca.crt
{{- else -}}
postgres://{{ required "set database.host, or database.trial.enabled" $database.host }}:{{ $database.port }}/{{ $database.name }}?sslmode={{ $database.sslMode }}
{{- if $database.caSecret }}&sslrootcert=/etc/paddock/database/ca.crt{{ end }}
{{- end }}
{{- end }}

{{/* What every pod of Paddock's own has, down to its first container's variables. */}}
{{- define "paddock.pod" -}}
{{- $root := first . }}{{ $role := last . }}{{ $values := $root.Values }}
{{- $files := get (include "paddock.keyFiles" $root | fromYaml) $role }}
{{- $databaseCa := ternary (print $root.Release.Name "-postgres-tls") $values.database.caSecret $values.database.trial.enabled -}}
serviceAccountName: {{ $root.Release.Name }}-{{ $role }}
automountServiceAccountToken: {{ eq $role "runner" }}
enableServiceLinks: {{ not $values.clusterDns }}
imagePullSecrets: [{{ range $values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
topologySpreadConstraints:
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - {topologyKey: {{ . }}, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ include "paddock.labels" (list $root $role) }}}}
{{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  - name: files
    projected:
      defaultMode: 0440
      sources:
      {{- if $files }}
        - secret:
            name: {{ include "paddock.keys" $root }}
            items: [{{ range $files }}{key: {{ . }}, path: keys/{{ . }}}, {{ end }}]
      {{- end }}
      {{- if ne $role "setup" }}
        - secret:
            name: {{ $root.Release.Name }}-{{ $role }}-tls
            items: [{key: tls.crt, path: tls/tls.crt}, {key: tls.key, path: tls/tls.key}, {key: ca.crt, path: tls/ca.crt}]
      {{- end }}
      {{- if $databaseCa }}
        - secret: {name: {{ $databaseCa }}, items: [{key: ca.crt, path: database/ca.crt}]}
      {{- end }}
      {{- if and (eq $role "policy") $values.oidc.clientSecret }}
        - secret: {name: {{ $values.oidc.clientSecret }}, items: [{key: secret, path: keys/oidc.secret}]}
      {{- end }}
      {{- if and (eq $role "policy") $values.oidc.caSecret }}
        - secret: {name: {{ $values.oidc.caSecret }}, items: [{key: ca.crt, path: oidc/ca.crt}]}
      {{- end }}
      {{- if and (eq $role "runs") $values.notifications.secret }}
        - secret: {name: {{ $values.notifications.secret }}, items: [{key: webhooks.json, path: keys/webhooks.json}]}
      {{- end }}
      {{- if and (eq $role "runner") $values.runner.gitSecret }}
        - secret: {name: {{ $values.runner.gitSecret }}, items: [{key: netrc, path: home/.netrc}]}
      {{- end }}
containers:
  - name: {{ $role }}
    image: {{ include "paddock.image" $root }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
    resources: {{ toJson (eq $role "runner" | ternary $values.runner.resources $values.services.resources) }}
    volumeMounts: [{name: tmp, mountPath: /tmp}, {name: files, mountPath: /etc/paddock, readOnly: true}]
    {{- if ne $role "setup" }}
    ports: [{name: ops, containerPort: 7419}]
    # Readiness is the pod's own. If it followed the database's, one outage would empty every Service.
    startupProbe: {grpc: {port: 7419}, periodSeconds: 1, failureThreshold: 600, timeoutSeconds: 3}
    readinessProbe: {grpc: {port: 7419}, periodSeconds: 5, timeoutSeconds: 3}
    livenessProbe: {grpc: {port: 7419, service: live}, periodSeconds: 10, timeoutSeconds: 5}
    {{- end }}
    env:
      - {name: HOME, value: /etc/paddock/home}
      - {name: PADDOCK_DATA_DIR, value: /tmp/data}
      - {name: PADDOCK_KEYS_DIR, value: /etc/paddock/keys}
      - {name: PADDOCK_LOG_FORMAT, value: json}
      - {name: PADDOCK_START_WITHIN, value: 10m}
    {{- if ne $role "setup" }}
      - {name: PADDOCK_OPS_LISTEN, value: "0.0.0.0:7419"}
      - {name: PADDOCK_TLS_CERT, value: /etc/paddock/tls/tls.crt}
      - {name: PADDOCK_TLS_KEY, value: /etc/paddock/tls/tls.key}
      - {name: PADDOCK_TLS_CA, value: /etc/paddock/tls/ca.crt}
      - {name: PADDOCK_CONSOLE_URL, value: {{ quote $values.console.url }}}
      - {name: PADDOCK_TLS_DOMAIN, value: paddock.internal}
      {{- range $callee, $facts := include "paddock.roles" $root | fromYaml }}
      {{- if has $role ($facts.callers | default list) }}
      - {name: PADDOCK_{{ upper $callee }}_ADDR, value: "https://{{ include "paddock.host" (list $root $callee) }}:{{ $facts.port }}"}
      {{- end }}
      {{- end }}
      {{- with $values.tracing.endpoint }}
      - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
      - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ $values.tracing.protocol }}}
      {{- end }}
    {{- end }}
    {{- range $values.env }}
      - {{ toJson . }}
    {{- end }}
{{- end }}

{{/* A Deployment, down to its pods' metadata, with its account and its disruption budget. */}}
{{- define "paddock.deployment" -}}
{{- $values := (first .).Values }}{{ $isRunner := eq (last .) "runner" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "paddock.metadata" . }}
automountServiceAccountToken: false
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "paddock.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ include "paddock.labels" . }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "paddock.metadata" . }}
spec:
  {{- if or $isRunner (not $values.services.autoscaling.enabled) }}
  replicas: {{ ternary $values.runner.replicas $values.services.replicas $isRunner }}
  {{- end }}
  selector: {matchLabels: {{ include "paddock.labels" . }}}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  template:
    metadata:
      labels: {{ include "paddock.labels" . }}
      annotations: {{ merge (dict) $values.podAnnotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "7419") | toJson }}
{{- end }}

{{/* Roles belong to the whole database server, so each release has its own. */}}
{{- define "paddock.rolePrefix" -}}
{{ .Values.database.rolePrefix | default (print "paddock_" (print .Release.Namespace "/" .Release.Name | sha256sum | trunc 8)) }}
{{- end }}
