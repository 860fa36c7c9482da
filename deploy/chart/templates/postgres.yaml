{{- /* A single PostgreSQL pod, for trying Paddock out. */}}
{{- if .Values.database.trial.enabled }}
{{- $component := list . "postgres" }}
{{- $trial := .Values.database.trial }}
apiVersion: v1
kind: Service
metadata: {{ include "paddock.metadata" $component }}
spec:
  selector: {{ include "paddock.labels" $component }}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "paddock.metadata" $component }}
spec:
  serviceName: {{ .Release.Name }}-postgres
  selector: {matchLabels: {{ include "paddock.labels" $component }}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $trial.storage }}}}
        {{- with $trial.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
  template:
    metadata:
      labels: {{ include "paddock.labels" $component }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: files
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: {{ .Release.Name }}-postgres-tls}
              - secret:
                  name: {{ include "paddock.keys" . }}
                  items: [{key: postgres.password, path: password}]
      containers:
        - name: postgres
          image: {{ $trial.image }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {requests: {cpu: 250m, memory: 256Mi}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: files, mountPath: /files, readOnly: true}
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1]}
            periodSeconds: 2
            timeoutSeconds: 3
          # On SIGTERM, PostgreSQL waits for its clients to disconnect, and the services' pools
          # never do. SIGINT disconnects them.
          lifecycle: {preStop: {exec: {command: [sh, -c, kill -INT 1]}}}
          command:
            - sh
            - -ec
            - |
              if [ ! -d /data/main ]; then
                rm -rf /data/new
                initdb -U postgres --pwfile /files/password --auth scram-sha-256 --encoding UTF8 --no-locale /data/new
                echo 'CREATE DATABASE "{{ .Values.database.name }}"' | postgres --single -D /data/new postgres
                echo 'hostssl all all all scram-sha-256' >/data/new/pg_hba.conf
                mv /data/new /data/main
              fi
              chmod 700 /data/main
              exec postgres -D /data/main -h '*' -k /tmp -N 300 -c ssl=on -c ssl_cert_file=/files/tls.crt -c ssl_key_file=/files/tls.key
{{- end }}
