{{- /* The runner, and the namespace in which it may start a Job for each run. */}}
{{- $component := list . "runner" }}
{{- $runs := .Values.runs }}
{{- $namespace := include "paddock.runsNamespace" . }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "runs.namespace must not be the release's own, which holds the keys" }}
{{- end }}

{{- /* The fields that the runner adds to the spec of each run's pod. */}}
{{- $pullSecrets := list }}
{{- range .Values.image.pullSecrets }}
{{- $pullSecrets = append $pullSecrets (dict "name" .) }}
{{- end }}
{{- $pod := dict "nodeSelector" $runs.nodeSelector "tolerations" $runs.tolerations }}
{{- $_ := set $pod "imagePullSecrets" $pullSecrets }}
{{- with $runs.runtimeClassName }}
{{- $_ := set $pod "runtimeClassName" . }}
{{- end }}
{{ include "paddock.deployment" $component }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.runner.graceSeconds 180 }}
      {{- include "paddock.pod" $component | nindent 6 }}
            - {name: PADDOCK_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          args:
            - runner
            - --json
            - --kubernetes={{ $namespace }}
            - --tools-image={{ include "paddock.image" . }}
            - --default-image={{ $runs.image | default (include "paddock.image" .) }}
            - --pull-policy={{ .Values.image.pullPolicy }}
            - {{ print "--pod-spec=" (toJson $pod) | quote }}
            - {{ print "--pod-requests=" (toJson $runs.requests) | quote }}
            - --memory={{ $runs.memory }}
            - --disk={{ $runs.disk }}
            - --slots={{ .Values.runner.slots }}
            - --grace={{ int .Values.runner.graceSeconds }}s
          {{- range .Values.runner.companies }}
            - {{ print "--company=" . | quote }}
          {{- end }}
          {{- range $name, $url := .Values.runner.repositories }}
            - {{ print "--repo=" $name "=" $url | quote }}
          {{- end }}
          {{- range .Values.runner.args }}
            - {{ quote . }}
          {{- end }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: runner, namespace: {{ $namespace }}}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: runner, namespace: {{ $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: runner}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-runner
    namespace: {{ .Release.Namespace | quote }}
