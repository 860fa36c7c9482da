{{- range $role, $facts := include "paddock.roles" . | fromYaml }}
{{- $it := list $ $role }}{{ $services := $.Values.services }}{{ $front := get (dict "gateway" $.Values.api "console" $.Values.console) $role }}
---
{{ include "paddock.deployment" $it }}
    spec:
      terminationGracePeriodSeconds: {{ add $services.drainSeconds 20 }}
      {{- include "paddock.pod" $it | nindent 6 }}
            - {name: PADDOCK_{{ if eq $role "console" }}CONSOLE_{{ end }}LISTEN, value: "0.0.0.0:{{ $facts.port }}"}
            - {name: PADDOCK_DRAIN_DELAY, value: {{ $services.drainSeconds }}s}
          {{- if and (eq $role "console") $.Values.tracing.link }}
            - {name: PADDOCK_TRACE_URL, value: {{ quote $.Values.tracing.link }}}
          {{- end }}
          {{- if and (eq $role "policy") $.Values.oidc.issuer }}{{ $oidc := $.Values.oidc }}
            - {name: PADDOCK_OIDC_ISSUER, value: {{ quote $oidc.issuer }}}
            - {name: PADDOCK_OIDC_CLIENT_ID, value: {{ required "set oidc.clientId" $oidc.clientId | quote }}}
            - {name: PADDOCK_OIDC_SCOPES, value: {{ quote $oidc.scopes }}}
            - {name: PADDOCK_OIDC_GROUPS_CLAIM, value: {{ quote $oidc.groupsClaim }}}
            {{- $pairs := list }}{{ range $group, $given := $oidc.roles }}{{ $pairs = append $pairs (print $group "=" $given) }}{{ end }}
            - {name: PADDOCK_OIDC_ROLE, value: {{ join ";" $pairs | required "set oidc.roles" | quote }}}
            {{- if $oidc.caSecret }}
            - {name: PADDOCK_OIDC_CA, value: /etc/paddock/oidc/ca.crt}
            {{- end }}
          {{- end }}
          {{- if not $front }}
            - {name: PADDOCK_TLS_CLIENT_CA, value: /etc/paddock/tls/ca.crt}
            - {name: PADDOCK_RATE_LIMIT, value: "{{ int $services.rateLimit }}"}
            - {name: PADDOCK_MAX_IN_FLIGHT, value: "{{ int $services.maxInFlight }}"}
            - {name: PADDOCK_DATABASE_URL, value: {{ include "paddock.databaseUrl" $it | quote }}}
            - {name: PGUSER, value: {{ include "paddock.rolePrefix" $ }}_{{ $role }}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ include "paddock.keys" $ }}, key: {{ $role }}.password}}}
          {{- end }}
          args: [serve, {{ $role }}]
---
apiVersion: v1
kind: Service
{{- if $front }}
metadata: {{ merge (include "paddock.metadata" $it | fromYaml) (dict "annotations" $front.serviceAnnotations) | toJson }}
spec:
  type: {{ $front.serviceType }}
  {{- with $front.clusterIP }}
  clusterIP: {{ . }}
  {{- end }}
{{- else }}
metadata: {{ include "paddock.metadata" $it }}
spec:
{{- end }}
  selector: {{ include "paddock.labels" $it }}
  ports: [{name: {{ if eq $role "console" }}https, appProtocol: https{{ else }}grpc{{ end }}, port: {{ $facts.port }}}]
{{- if $services.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{ include "paddock.metadata" $it }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-{{ $role }}}
  minReplicas: {{ $services.replicas }}
  maxReplicas: {{ $services.autoscaling.maxReplicas }}
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $services.autoscaling.cpuPercent }}}}}
{{- end }}
{{- end }}
