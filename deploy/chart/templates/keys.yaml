{{- /* The Secret with every key, token and password. Each is generated once, and then kept. */}}
{{- if not .Values.keys.existingSecret }}
{{- $name := include "paddock.keys" . }}
{{- $existing := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- /* The Namespace lookup is empty when the chart is rendered without a cluster. */}}
{{- if and .Release.IsUpgrade (not $existing) (lookup "v1" "Namespace" "" .Release.Namespace) }}
{{- $problem := " is gone, and new keys would not open the database; restore it from your backup" }}
{{- fail (print "the Secret " $name $problem) }}
{{- end }}
{{- $files := list "postgres.password" }}
{{- range include "paddock.keyFiles" . | fromYaml }}
{{- $files = concat $files . }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {helm.sh/resource-policy: keep}
data:
{{- range $files | uniq | sortAlpha }}
  {{ . }}: {{ get $existing . | default (randAlphaNum 48 | b64enc) }}
{{- end }}
{{- end }}
