{{- define "ironctl.name" -}}
{{- (contains "ironctl" .Release.Name | ternary .Release.Name (printf "%s-ironctl" .Release.Name)) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "ironctl.labels" -}}
app.kubernetes.io/name: ironctl
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "ironctl.metadata" -}}
name: {{ include "ironctl.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "ironctl.labels" . | nindent 2 }}
{{- end -}}

{{- define "ironctl.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* For a container that runs no sandbox. */}}
{{- define "ironctl.leastRights" -}}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end -}}

{{- define "ironctl.serverNames" -}}
{{- $name := include "ironctl.name" . -}}
{{- $inNamespace := printf "%s.%s" $name .Release.Namespace -}}
{{- $own := list (printf "%s.svc" $inNamespace) (printf "%s.svc.%s" $inNamespace .Values.clusterDomain) $inNamespace $name -}}
{{- concat .Values.tls.serverNames $own | toJson -}}
{{- end -}}
