{{- define "driftbell.name" -}}
{{ ternary .Release.Name (printf "%s-driftbell" .Release.Name) (contains "driftbell" .Release.Name) }}
{{- end }}

{{- define "driftbell.labels" -}}
app.kubernetes.io/name: driftbell
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "driftbell.secret" -}}
{{ .Values.existingSecret | default (include "driftbell.name" .) }}
{{- end }}

{{/* What the migration and the service have in common. */}}
{{- define "driftbell.container" -}}
image: {{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
envFrom:
  - secretRef: {name: {{ include "driftbell.secret" . }}}
env:
  - {name: DRIFTBELL_CONFIG, value: /config/driftbell.yaml}
  {{- with .Values.postgres }}
  {{- if .secret }}
  - name: DRIFTBELL_DATABASE_URL
    valueFrom:
      secretKeyRef: {name: {{ .secret | quote }}, key: {{ .key | quote }}}
  {{- end }}
  {{- end }}
  {{- $env := merge (deepCopy .Values.env) (dict "DRIFTBELL_LOG_FORMAT" "json") }}
  {{- with .Values.ingress }}
  {{- if .host }}
  {{- $env = merge $env (dict "DRIFTBELL_PUBLIC_URL" (printf "https://%s" .host)) }}
  {{- end }}
  {{- end }}
  {{- range $name, $value := $env }}
  - {name: {{ $name | quote }}, value: {{ $value | quote }}}
  {{- end }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
resources: {{ toJson .Values.resources }}
volumeMounts:
  - {name: config, mountPath: /config, readOnly: true}
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
  {{- range .Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
