{{- if not .Values.keys.existingSecret }}
{{- $name := include "paddock.keys" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- if and .Release.IsUpgrade (not $kept) (lookup "v1" "Namespace" "" .Release.Namespace) }}
{{- fail (print "the Secret " $name " is gone, and new keys would not open the database; restore it from your backup") }}
{{- end }}
{{- $files := list "postgres.password" }}
{{- range include "paddock.keyFiles" . | fromYaml }}{{ $files = concat $files . }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {helm.sh/resource-policy: keep}
data:
{{- range $files | uniq | sortAlpha }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
{{- end }}
{{- end }}
