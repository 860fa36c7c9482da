{{- /*
The Job that gives each service its PostgreSQL role.

It is not a Helm hook. A pre-install hook would run before the trial database exists, and a
post-install hook would wait for pods that are themselves waiting for this Job.

A Job cannot be changed, so its name includes a hash. The hash covers the chart's version and the
values as well as the revision, because Argo CD renders every revision as the first.
*/}}
{{- $component := list . "setup" }}
{{- $database := .Values.database }}
{{- $hash := list .Release.Revision .Chart.Version .Values | toJson | sha256sum | trunc 6 }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "paddock.metadata" $component }}
automountServiceAccountToken: false
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-setup-{{ $hash }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "paddock.labels" $component }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{ include "paddock.labels" $component }}
    spec:
      restartPolicy: Never
      {{- include "paddock.pod" $component | nindent 6 }}
            - {name: PADDOCK_DATABASE_URL, value: {{ include "paddock.databaseUrl" . | quote }}}
          {{- if $database.trial.enabled }}
            - {name: PGUSER, value: postgres}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "paddock.keys" . }}, key: postgres.password}
          {{- else }}
            {{- $secret := required "set database.adminSecret" $database.adminSecret }}
            - {name: PGUSER, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: username}}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: password}}}
          {{- end }}
          args: [database, setup, --role-prefix={{ include "paddock.rolePrefix" . }}]
