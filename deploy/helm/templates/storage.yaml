{{- if not .Values.postgres.secret }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "driftbell.name" . }}
  labels: {{- include "driftbell.labels" . | nindent 4 }}
  annotations:
    # The history outlives an uninstall, or a move to Postgres.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.storage.size | quote }}}
{{- end }}
