{{/*
Each role that serves a port, and the roles that may call it. The NetworkPolicies and each pod's
PADDOCK_*_ADDR variables are generated from this.

The role `gateway` is the router. Its resources keep that name so that an upgrade renames nothing.
*/}}
{{- define "paddock.roles" -}}
policy: {port: 7411, callers: [secrets, interactions, runs, gateway, console, runner]}
secrets: {port: 7412, callers: [runs, gateway, console, runner]}
interactions: {port: 7413, callers: [runs, gateway, console, runner]}
runs: {port: 7414, callers: [gateway, console, runner]}
gateway: {port: 7410}
console: {port: 7400}
{{- end }}

{{/*
The files of the key directory that each role receives. `gateway.token` is the credential of a
sandbox's gateway, which the runner hosts. The router and the console receive no files.
*/}}
{{- define "paddock.keyFiles" -}}
policy:
  - policy.key
  - admin.token
  - secrets.token
  - interactions.token
  - runs.token
  - runner.token
  - gateway.token
secrets: [secrets.key, secrets.token, master.key]
interactions: [interactions.key, interactions.token]
runs: [runs.key, runs.token]
runner: [runner.token, gateway.token]
setup: [policy.password, secrets.password, interactions.password, runs.password]
{{- end }}

{{- define "paddock.image" -}}
{{- $missing := "set image.repository to where you pushed the image" }}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ required $missing .Values.image.repository }}:{{ $tag }}
{{- end }}

{{/* The name of the Secret that holds the keys. */}}
{{- define "paddock.keys" -}}
{{ .Values.keys.existingSecret | default (print .Release.Name "-keys") }}
{{- end }}

{{- define "paddock.runsNamespace" -}}
{{ .Values.runs.namespace | default (print .Release.Name "-runs") }}
{{- end }}

{{/* PostgreSQL roles belong to the whole server, so each release needs names of its own. */}}
{{- define "paddock.rolePrefix" -}}
{{- $hash := print .Release.Namespace "/" .Release.Name | sha256sum | trunc 8 -}}
{{ .Values.database.rolePrefix | default (print "paddock_" $hash) }}
{{- end }}

{{- define "paddock.databaseUrl" -}}
{{- $database := .Values.database }}
{{- $ca := "&sslrootcert=/etc/paddock/database/ca.crt" }}
{{- if $database.trial.enabled }}
{{- $host := include "paddock.host" (list . "postgres") -}}
postgres://{{ $host }}:5432/{{ $database.name }}?sslmode=verify-ca{{ $ca }}
{{- else }}
{{- $host := required "set database.host, or database.trial.enabled" $database.host -}}
postgres://{{ $host }}:{{ $database.port }}/{{ $database.name }}?sslmode={{ $database.sslMode }}
{{- if $database.caSecret }}{{ $ca }}{{ end }}
{{- end }}
{{- end }}

{{/* The helpers below, and those in _pod.tpl, take a component: (list ROOT_CONTEXT ROLE). */}}

{{- define "paddock.labels" -}}
{{- $root := first . }}
{{- $labels := dict "app.kubernetes.io/name" "paddock" }}
{{- $_ := set $labels "app.kubernetes.io/instance" $root.Release.Name }}
{{- $_ := set $labels "app.kubernetes.io/component" (last .) }}
{{- toJson $labels }}
{{- end }}

{{- define "paddock.metadata" -}}
{{- $release := (first .).Release }}
{{- $name := print $release.Name "-" (last .) }}
{{- $labels := include "paddock.labels" . | fromJson }}
{{- dict "name" $name "namespace" $release.Namespace "labels" $labels | toJson }}
{{- end }}

{{/* The host at which other pods reach a role's Service. */}}
{{- define "paddock.host" -}}
{{- $root := first . }}
{{- $name := print $root.Release.Name "-" (last .) }}
{{- if $root.Values.clusterDns -}}
{{ $name }}.{{ $root.Release.Namespace }}.svc
{{- else -}}
$({{ $name | upper | replace "-" "_" }}_SERVICE_HOST)
{{- end }}
{{- end }}
