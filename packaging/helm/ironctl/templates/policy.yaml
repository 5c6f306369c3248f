{{- if not .Values.policyConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ironctl.metadata" . | nindent 2 }}
data:
  policy.json: {{ toPrettyJson .Values.policy | quote }}
{{- end }}
