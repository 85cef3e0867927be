apiVersion: v1
kind: Service
metadata:
  name: {{ include "driftbell.name" . }}
  labels: {{- include "driftbell.labels" . | nindent 4 }}
spec:
  selector: {{- include "driftbell.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8420, targetPort: http}
{{- if .Values.ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "driftbell.name" . }}
  labels: {{- include "driftbell.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ .Values.ingress.host | quote }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ .Values.ingress.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "driftbell.name" . }}, port: {name: http}}
{{- end }}
