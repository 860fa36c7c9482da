{{- $authority := dict }}
{{- if not .Values.tls.issuerRef }}
{{- $name := print .Release.Name "-ca" }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if $kept }}
{{- $authority = buildCustomCert (get $kept "tls.crt") (get $kept "tls.key") }}
{{- else }}
{{- $authority = genCAWithKey "Paddock" 3650 (genPrivateKey "ecdsa") }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
data: {tls.crt: {{ b64enc $authority.Cert }}, tls.key: {{ b64enc $authority.Key }}}
{{- end }}

{{- $roles := include "paddock.roles" . | fromYaml | keys | concat (list "runner") | sortAlpha }}
{{- if .Values.database.trial.enabled }}{{ $roles = append $roles "postgres" }}{{ end }}
{{- range $role := $roles }}
{{- $service := print $.Release.Name "-" $role }}
{{- $names := list (print $role ".paddock.internal") (print $service "." $.Release.Namespace ".svc") }}
{{- $addresses := list }}
{{- $public := get (dict "gateway" (append $.Values.api.hosts $.Values.api.clusterIP) "console" (list (urlParse $.Values.console.url).hostname)) $role }}
{{- if $public }}
{{- $names = append $names (print $service "." $.Release.Namespace) }}
{{- range concat (list "localhost" "127.0.0.1") $public | compact | uniq }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- end }}
---
{{- if $.Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{ include "paddock.metadata" (list $ $role) }}
spec:
  secretName: {{ $service }}-tls
  issuerRef: {{ toJson $.Values.tls.issuerRef }}
  dnsNames: {{ toJson $names }}
  ipAddresses: {{ toJson $addresses }}
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- else }}
{{- $covers := list $names $addresses $authority.Cert | toJson | sha256sum }}
{{- $kept := lookup "v1" "Secret" $.Release.Namespace (print $service "-tls") }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: {{ $service }}-tls, namespace: {{ $.Release.Namespace | quote }}, annotations: {paddock.dev/covers: {{ quote $covers }}}}
{{- if eq (dig "metadata" "annotations" "paddock.dev/covers" "" $kept) $covers }}
data: {{ toJson $kept.data }}
{{- else }}
{{- $new := genSignedCertWithKey $role $addresses $names 3650 $authority (genPrivateKey "ecdsa") }}
data: {tls.crt: {{ b64enc $new.Cert }}, tls.key: {{ b64enc $new.Key }}, ca.crt: {{ b64enc $authority.Cert }}}
{{- end }}
{{- end }}
{{- end }}
