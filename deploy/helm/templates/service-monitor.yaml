{{- if .Values.serviceMonitor.enabled }}
{{- if not (or .Values.existingSecret .Values.secrets.DRIFTBELL_READ_TOKEN) }}
{{- fail "the ServiceMonitor needs secrets.DRIFTBELL_READ_TOKEN" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "driftbell.name" . }}
  labels:
    {{- include "driftbell.labels" . | nindent 4 }}
    {{- range $name, $value := .Values.serviceMonitor.labels }}
    {{ $name }}: {{ $value | quote }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name  # the alerting rules expect the job `driftbell`
  selector:
    matchLabels: {{- include "driftbell.labels" . | nindent 6 }}
  endpoints:
    - port: http
      # Or the operator's own label `endpoint` would take the place of ours.
      honorLabels: true
      authorization:
        credentials: {name: {{ include "driftbell.secret" . }}, key: DRIFTBELL_READ_TOKEN}
{{- end }}
