{{- /*
A TLS certificate for each role. With `tls.issuerRef`, cert-manager issues them. Otherwise the chart
creates its own CA, and signs them with that.
*/}}
{{- $ca := dict }}
{{- if not .Values.tls.issuerRef }}
{{- $name := print .Release.Name "-ca" }}
{{- $existing := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if $existing }}
{{- $ca = buildCustomCert (get $existing "tls.crt") (get $existing "tls.key") }}
{{- else }}
{{- $ca = genCAWithKey "Paddock" 3650 (genPrivateKey "ecdsa") }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
{{- end }}

{{- $roles := include "paddock.roles" . | fromYaml | keys | concat (list "runner") | sortAlpha }}
{{- if .Values.database.trial.enabled }}
{{- $roles = append $roles "postgres" }}
{{- end }}

{{- /* The router and the console are also reached from outside, by these hosts. */}}
{{- $routerHosts := append .Values.api.hosts .Values.api.clusterIP }}
{{- $consoleHosts := list (urlParse .Values.console.url).hostname }}
{{- $publicHosts := dict "gateway" $routerHosts "console" $consoleHosts }}

{{- range $role := $roles }}
{{- $service := print $.Release.Name "-" $role }}
{{- $qualified := print $service "." $.Release.Namespace }}
{{- $names := list (print $role ".paddock.internal") (print $qualified ".svc") }}
{{- $addresses := list }}
{{- with get $publicHosts $role }}
  {{- $names = append $names $qualified }}
  {{- range $host := concat (list "localhost" "127.0.0.1") . | compact | uniq }}
    {{- $isIpAddress := regexMatch "^[0-9.]+$|:" $host }}
    {{- if $isIpAddress }}
      {{- $addresses = append $addresses $host }}
    {{- else }}
      {{- $names = append $names $host }}
    {{- end }}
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
{{- /* An existing certificate is kept for as long as its names and its CA stay the same. */}}
{{- $covers := list $names $addresses $ca.Cert | toJson | sha256sum }}
{{- $existing := lookup "v1" "Secret" $.Release.Namespace (print $service "-tls") }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $service }}-tls
  namespace: {{ $.Release.Namespace | quote }}
  annotations:
    paddock.dev/covers: {{ quote $covers }}
{{- if eq (dig "metadata" "annotations" "paddock.dev/covers" "" $existing) $covers }}
data: {{ toJson $existing.data }}
{{- else }}
{{- $new := genSignedCertWithKey $role $addresses $names 3650 $ca (genPrivateKey "ecdsa") }}
data:
  tls.crt: {{ b64enc $new.Cert }}
  tls.key: {{ b64enc $new.Key }}
  ca.crt: {{ b64enc $ca.Cert }}
{{- end }}
{{- end }}
{{- end }}
