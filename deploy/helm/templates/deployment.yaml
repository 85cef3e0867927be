{{- if and (gt (int .Values.replicas) 1) (not .Values.postgres.secret) }}
{{- fail "several replicas need Postgres; set postgres.secret" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "driftbell.name" . }}
  labels: {{- include "driftbell.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # The old pods stop before the migration runs, so no release meets a newer schema.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "driftbell.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "driftbell.labels" . | nindent 8 }}
        {{- range $name, $value := .Values.podLabels }}
        {{ $name }}: {{ $value | quote }}
        {{- end }}
      annotations:
        # A process reads its variables only when it starts.
        checksum/secrets: {{ toJson .Values.secrets | sha256sum }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # On its own, so that no probe ends a long migration. Pods take turns by a lock.
        - name: migrate
          args: [db, upgrade]
          {{- include "driftbell.container" . | nindent 10 }}
      containers:
        - name: driftbell
          args: [serve]
          {{- include "driftbell.container" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8420}
          # Not /healthz. It also fails while the database or the channels are away, and a pod
          # must then go on holding its results and answering the health routes.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 12
      volumes:
        - name: config
          configMap: {name: {{ include "driftbell.name" . }}}
        - name: data
          {{- if .Values.postgres.secret }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ include "driftbell.name" . }}}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
