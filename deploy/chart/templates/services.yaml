{{- range $role, $facts := include "paddock.roles" . | fromYaml }}
{{- $it := list $ $role }}{{ $services := $.Values.services }}
---
{{ include "paddock.deployment" $it }}
    spec:
      terminationGracePeriodSeconds: {{ add $services.drainSeconds 20 }}
      {{- include "paddock.pod" $it | nindent 6 }}
            - {name: PADDOCK_LISTEN, value: "0.0.0.0:{{ $facts.port }}"}
            - {name: PADDOCK_DRAIN_DELAY, value: {{ $services.drainSeconds }}s}
          {{- if ne $role "gateway" }}
            - {name: PADDOCK_TLS_CLIENT_CA, value: /etc/paddock/tls/ca.crt}
            - {name: PADDOCK_RATE_LIMIT, value: "{{ int $services.rateLimit }}"}
            - {name: PADDOCK_MAX_IN_FLIGHT, value: "{{ int $services.maxInFlight }}"}
            - {name: PADDOCK_DATABASE_URL, value: {{ include "paddock.databaseUrl" $it | quote }}}
            - {name: PGUSER, value: {{ $.Values.database.rolePrefix }}_{{ $role }}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ include "paddock.keys" $ }}, key: {{ $role }}.password}}}
          {{- end }}
          args: [serve, {{ $role }}]
---
apiVersion: v1
kind: Service
{{- if eq $role "gateway" }}
metadata: {{ merge (include "paddock.metadata" $it | fromYaml) (dict "annotations" $.Values.api.serviceAnnotations) | toJson }}
spec:
  type: {{ $.Values.api.serviceType }}
  {{- with $.Values.api.clusterIP }}
  clusterIP: {{ . }}
  {{- end }}
{{- else }}
metadata: {{ include "paddock.metadata" $it }}
spec:
{{- end }}
  selector: {{ include "paddock.labels" $it }}
  ports: [{name: grpc, port: {{ $facts.port }}}]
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
