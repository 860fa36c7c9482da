{{- /* A Deployment and a Service for each of the four services, the router and the console. */}}
{{- $services := .Values.services }}
{{- /* The two roles that clients reach, with their values. `gateway` is the router. */}}
{{- $publicRoles := dict "gateway" .Values.api "console" .Values.console }}

{{- range $role, $endpoint := include "paddock.roles" . | fromYaml }}
{{- $component := list $ $role }}
{{- $public := get $publicRoles $role }}
---
{{ include "paddock.deployment" $component }}
    spec:
      terminationGracePeriodSeconds: {{ add $services.drainSeconds 20 }}
      {{- include "paddock.pod" $component | nindent 6 }}
          {{- if eq $role "console" }}
            - {name: PADDOCK_CONSOLE_LISTEN, value: "0.0.0.0:{{ $endpoint.port }}"}
          {{- else }}
            - {name: PADDOCK_LISTEN, value: "0.0.0.0:{{ $endpoint.port }}"}
          {{- end }}
            - {name: PADDOCK_DRAIN_DELAY, value: {{ $services.drainSeconds }}s}
          {{- if and (eq $role "console") $.Values.tracing.link }}
            - {name: PADDOCK_TRACE_URL, value: {{ quote $.Values.tracing.link }}}
          {{- end }}
          {{- if and (eq $role "policy") $.Values.oidc.issuer }}
            {{- $oidc := $.Values.oidc }}
            {{- $groupRoles := list }}
            {{- range $group, $groupRole := $oidc.roles }}
            {{- $groupRoles = append $groupRoles (print $group "=" $groupRole) }}
            {{- end }}
            - {name: PADDOCK_OIDC_ISSUER, value: {{ quote $oidc.issuer }}}
            - name: PADDOCK_OIDC_CLIENT_ID
              value: {{ required "set oidc.clientId" $oidc.clientId | quote }}
            - {name: PADDOCK_OIDC_SCOPES, value: {{ quote $oidc.scopes }}}
            - {name: PADDOCK_OIDC_GROUPS_CLAIM, value: {{ quote $oidc.groupsClaim }}}
            - name: PADDOCK_OIDC_ROLE
              value: {{ join ";" $groupRoles | required "set oidc.roles" | quote }}
            {{- if $oidc.caSecret }}
            - {name: PADDOCK_OIDC_CA, value: /etc/paddock/oidc/ca.crt}
            {{- end }}
          {{- end }}
          {{- if not $public }}
            - {name: PADDOCK_TLS_CLIENT_CA, value: /etc/paddock/tls/ca.crt}
            - {name: PADDOCK_RATE_LIMIT, value: "{{ int $services.rateLimit }}"}
            - {name: PADDOCK_MAX_IN_FLIGHT, value: "{{ int $services.maxInFlight }}"}
            - {name: PADDOCK_DATABASE_URL, value: {{ include "paddock.databaseUrl" $ | quote }}}
            - {name: PGUSER, value: {{ include "paddock.rolePrefix" $ }}_{{ $role }}}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "paddock.keys" $ }}, key: {{ $role }}.password}
          {{- end }}
          args: [serve, {{ $role }}]
---
apiVersion: v1
kind: Service
{{- if $public }}
{{- $metadata := include "paddock.metadata" $component | fromJson }}
metadata: {{ merge $metadata (dict "annotations" $public.serviceAnnotations) | toJson }}
{{- else }}
metadata: {{ include "paddock.metadata" $component }}
{{- end }}
spec:
  {{- if $public }}
  type: {{ $public.serviceType }}
  {{- with $public.clusterIP }}
  clusterIP: {{ . }}
  {{- end }}
  {{- end }}
  selector: {{ include "paddock.labels" $component }}
  ports:
    {{- if eq $role "console" }}
    - {name: https, appProtocol: https, port: {{ $endpoint.port }}}
    {{- else }}
    - {name: grpc, port: {{ $endpoint.port }}}
    {{- end }}
{{- if $services.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{ include "paddock.metadata" $component }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-{{ $role }}}
  minReplicas: {{ $services.replicas }}
  maxReplicas: {{ $services.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $services.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
