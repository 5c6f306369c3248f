{{- $scheme := .Values.tls.secret | empty | ternary "http" "https" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "ironctl.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "ironctl.labels" . | nindent 4 }}
  ports:
    - {name: {{ $scheme }}, port: {{ .Values.service.port }}, targetPort: 9000}
---
# Gives each replica its name. One that is ending keeps it, for the sessions that it still has.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ironctl.name" . }}-replicas
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironctl.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "ironctl.labels" . | nindent 4 }}
  ports:
    - {name: {{ $scheme }}, port: 9000}
