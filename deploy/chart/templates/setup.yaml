{{- $it := list . "setup" }}{{ $database := .Values.database }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "paddock.metadata" $it }}
automountServiceAccountToken: false
---
# No hook: one before the install would have no trial database, and one after it would wait for pods that wait for it.
# A Job cannot be changed, so its name follows the values. To Argo CD, every revision is the first.
apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Release.Name }}-setup-{{ list .Release.Revision .Chart.Version .Values | toJson | sha256sum | trunc 6 }}, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "paddock.labels" $it }}}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{ include "paddock.labels" $it }}
    spec:
      restartPolicy: Never
      {{- include "paddock.pod" $it | nindent 6 }}
            - {name: PADDOCK_DATABASE_URL, value: {{ include "paddock.databaseUrl" $it | quote }}}
          {{- if $database.trial.enabled }}
            - {name: PGUSER, value: postgres}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ include "paddock.keys" . }}, key: postgres.password}}}
          {{- else }}
            {{- $secret := required "set database.adminSecret" $database.adminSecret }}
            - {name: PGUSER, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: username}}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ $secret }}, key: password}}}
          {{- end }}
          args: [database, setup, --role-prefix={{ include "paddock.rolePrefix" . }}]
