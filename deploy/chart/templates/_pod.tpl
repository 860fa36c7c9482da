{{/*
A role's ServiceAccount and PodDisruptionBudget, and its Deployment up to the pod's metadata. The
caller continues with the pod's `spec`.
*/}}
{{- define "paddock.deployment" -}}
{{- $values := (first .).Values }}
{{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "7419" -}}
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
  selector:
    matchLabels: {{ include "paddock.labels" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "paddock.metadata" . }}
spec:
  {{- if eq (last .) "runner" }}
  replicas: {{ $values.runner.replicas }}
  {{- else if not $values.services.autoscaling.enabled }}
  replicas: {{ $values.services.replicas }}
  {{- end }}
  selector:
    matchLabels: {{ include "paddock.labels" . }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{ include "paddock.labels" . }}
      annotations: {{ merge (dict) $values.podAnnotations $scrape | toJson }}
{{- end }}

{{/*
The part of a pod's `spec` that all of Paddock's own pods share. It ends inside the container's `env`
list, so the caller can add more variables and then `args`.
*/}}
{{- define "paddock.pod" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values -}}
serviceAccountName: {{ $root.Release.Name }}-{{ $role }}
automountServiceAccountToken: {{ eq $role "runner" }}
enableServiceLinks: {{ not $values.clusterDns }}
imagePullSecrets: [{{ range $values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{ include "paddock.labels" (list $root $role) }}
  {{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  - name: files
    projected:
      defaultMode: 0440
      sources:
        {{- include "paddock.fileSources" . | trim | nindent 8 }}
containers:
  - name: {{ $role }}
    image: {{ include "paddock.image" $root }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    {{- if eq $role "runner" }}
    resources: {{ toJson $values.runner.resources }}
    {{- else }}
    resources: {{ toJson $values.services.resources }}
    {{- end }}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      - {name: files, mountPath: /etc/paddock, readOnly: true}
    {{- if ne $role "setup" }}
    ports: [{name: ops, containerPort: 7419}]
    # Readiness does not depend on the database. If it did, one outage would empty every Service.
    startupProbe: {grpc: {port: 7419}, periodSeconds: 1, failureThreshold: 600, timeoutSeconds: 3}
    readinessProbe: {grpc: {port: 7419}, periodSeconds: 5, timeoutSeconds: 3}
    livenessProbe: {grpc: {port: 7419, service: live}, periodSeconds: 10, timeoutSeconds: 5}
    {{- end }}
    env:
      {{- include "paddock.env" . | trim | nindent 6 }}
{{- end }}

{{/* The Secrets that are projected into a role's /etc/paddock. */}}
{{- define "paddock.fileSources" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values }}
{{- with get (include "paddock.keyFiles" $root | fromYaml) $role }}
- secret:
    name: {{ include "paddock.keys" $root }}
    items:
      {{- range . }}
      - {key: {{ . }}, path: keys/{{ . }}}
      {{- end }}
{{- end }}
{{- if ne $role "setup" }}
- secret:
    name: {{ $root.Release.Name }}-{{ $role }}-tls
    items:
      - {key: tls.crt, path: tls/tls.crt}
      - {key: tls.key, path: tls/tls.key}
      - {key: ca.crt, path: tls/ca.crt}
{{- end }}
{{- $databaseCa := $values.database.caSecret }}
{{- if $values.database.trial.enabled }}
{{- $databaseCa = print $root.Release.Name "-postgres-tls" }}
{{- end }}
{{- if $databaseCa }}
- secret:
    name: {{ $databaseCa }}
    items: [{key: ca.crt, path: database/ca.crt}]
{{- end }}
{{- if and (eq $role "policy") $values.oidc.clientSecret }}
- secret:
    name: {{ $values.oidc.clientSecret }}
    items: [{key: secret, path: keys/oidc.secret}]
{{- end }}
{{- if and (eq $role "policy") $values.oidc.caSecret }}
- secret:
    name: {{ $values.oidc.caSecret }}
    items: [{key: ca.crt, path: oidc/ca.crt}]
{{- end }}
{{- if and (eq $role "runs") $values.notifications.secret }}
- secret:
    name: {{ $values.notifications.secret }}
    items: [{key: webhooks.json, path: keys/webhooks.json}]
{{- end }}
{{- if and (eq $role "secrets") $values.credentialCommands.secret }}
- secret:
    name: {{ $values.credentialCommands.secret }}
    items: [{key: commands.json, path: keys/commands.json}]
{{- end }}
{{- if and (eq $role "runner") $values.runner.gitSecret }}
- secret:
    name: {{ $values.runner.gitSecret }}
    items: [{key: netrc, path: home/.netrc}]
{{- end }}
{{- end }}

{{/* The environment variables that the roles share. */}}
{{- define "paddock.env" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values }}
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
{{- range $callee, $endpoint := include "paddock.roles" $root | fromYaml }}
{{- if has $role ($endpoint.callers | default list) }}
- name: PADDOCK_{{ upper $callee }}_ADDR
  value: "https://{{ include "paddock.host" (list $root $callee) }}:{{ $endpoint.port }}"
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
