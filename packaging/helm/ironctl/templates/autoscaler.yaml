{{- if .Values.autoscaling.enabled }}
{{- if not (or .Values.autoscaling.budgetUsedRatio .Values.autoscaling.cpuUtilization) }}
{{- fail "autoscaling needs budgetUsedRatio or cpuUtilization" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "ironctl.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ include "ironctl.name" . }}}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.maxReplicas }}
  metrics:
    {{- with .Values.autoscaling.budgetUsedRatio }}
    - type: Pods
      pods:
        metric: {name: ironctl_budget_used_ratio}
        target: {type: AverageValue, averageValue: {{ quote . }}}
    {{- end }}
    {{- with .Values.autoscaling.cpuUtilization }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ . }}}
    {{- end }}
  behavior:
    # A replica's sessions end with it.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
{{- end }}
