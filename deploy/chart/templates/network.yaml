{{- $runs := include "paddock.runsNamespace" . }}
{{- $roles := include "paddock.roles" . | fromYaml }}
{{- $_ := set $roles "runner" (dict) }}
{{- if .Values.database.trial.enabled }}
{{- $_ := set $roles "postgres" (dict "port" 5432 "callers" (list "policy" "secrets" "interactions" "runs" "setup")) }}
{{- end }}
{{- range $role, $facts := $roles }}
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
    - {ports: [{port: {{ $facts.port }}}], from: {{ toJson $.Values.api.from }}}
  {{- else if eq $role "console" }}
    - {ports: [{port: {{ $facts.port }}}], from: {{ toJson $.Values.console.from }}}
  {{- else if eq $role "runner" }}
    # 7421 is the canary. It is open here, so that only the runs' own policy can be what shuts it.
    - ports: [{port: 7420}, {port: 7421}]
      from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ $runs }}}}}]
  {{- else }}
    - ports: [{port: {{ $facts.port }}}]
      from:
      {{- range $facts.callers }}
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
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}}
          podSelector: {matchLabels: {{ include "paddock.labels" (list . "runner") }}}
