{{- if .Values.networkPolicy.enabled }}
{{- $replicas := dict "podSelector" (dict "matchLabels" (include "ironctl.labels" . | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "ironctl.metadata" . | nindent 2 }}
spec:
  podSelector: {{ toJson $replicas.podSelector }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ prepend .Values.networkPolicy.from $replicas | toJson }}
      ports: [{port: 9000}]
  egress:
    - to: {{ list $replicas | toJson }}
      ports: [{port: 9000}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
