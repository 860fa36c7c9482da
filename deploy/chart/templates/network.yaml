{{- /* Limits who may reach each role, and lets the pods of runs reach only the runner. */}}
{{- $runs := include "paddock.runsNamespace" . }}
{{- $roles := include "paddock.roles" . | fromYaml }}
{{- $_ := set $roles "runner" (dict) }}
{{- if .Values.database.trial.enabled }}
{{- $callers := list "policy" "secrets" "interactions" "runs" "setup" }}
{{- $_ := set $roles "postgres" (dict "port" 5432 "callers" $callers) }}
{{- end }}
{{- range $role, $endpoint := $roles }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "paddock.metadata" (list $ $role) }}
spec:
  podSelector: {matchLabels: {{ include "paddock.labels" (list $ $role) }}}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 7419}], from: {{ toJson $.Values.monitoring.from }}}
  {{- if eq $role "gateway" }}
    # This role is the router.
    - {ports: [{port: {{ $endpoint.port }}}], from: {{ toJson $.Values.api.from }}}
  {{- else if eq $role "console" }}
    - {ports: [{port: {{ $endpoint.port }}}], from: {{ toJson $.Values.console.from }}}
  {{- else if eq $role "runner" }}
    # A run's pod calls port 7420, and checks that it cannot reach the canary port, 7421. That port is
    # open here, so that a failure to reach it proves that the policy `fence` below is enforced.
    - ports: [{port: 7420}, {port: 7421}]
      from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ $runs }}}}}]
  {{- else }}
    - ports: [{port: {{ $endpoint.port }}}]
      from:
      {{- range $endpoint.callers }}
        - podSelector: {matchLabels: {{ include "paddock.labels" (list $ .) }}}
      {{- end }}
  {{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: fence, namespace: {{ $runs }}}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 7420}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
          podSelector: {matchLabels: {{ include "paddock.labels" (list . "runner") }}}
