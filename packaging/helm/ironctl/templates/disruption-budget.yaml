apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "ironctl.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ironctl.labels" . | nindent 6 }}
