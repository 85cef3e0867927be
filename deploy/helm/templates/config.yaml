apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "driftbell.name" . }}
  labels: {{- include "driftbell.labels" . | nindent 4 }}
data:
  driftbell.yaml: {{ required "give the config with --set-file config=driftbell.yaml" .Values.config | toJson }}
  {{- range $name, $text := .Values.files }}
  {{ $name | quote }}: {{ toJson $text }}
  {{- end }}
{{- if and .Values.existingSecret .Values.secrets }}
{{- fail "set existingSecret or secrets, not both" }}
{{- else if not .Values.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "driftbell.name" . }}
  labels: {{- include "driftbell.labels" . | nindent 4 }}
data:
  {{- range $name, $value := .Values.secrets }}
  {{ $name | quote }}: {{ $value | b64enc | quote }}
  {{- end }}
{{- end }}
