{{- $name := include "ironctl.name" . }}
{{- $scheme := .Values.tls.secret | empty | ternary "http" "https" }}
{{- if not (or .Values.clientsSecret .Values.tokenSecret) }}
{{- fail "anybody could run commands. Set clientsSecret or tokenSecret" }}
{{- end }}
{{- if not (has .Values.rights (list "userNamespace" "privileged")) }}
{{- fail "rights must be userNamespace or privileged" }}
{{- end }}
{{- if gt (int (.Values.autoscaling.enabled | ternary .Values.autoscaling.minReplicas .Values.replicas)) (int .Values.maxReplicas) }}
{{- fail "replicas, or autoscaling.minReplicas, is above maxReplicas. Raise that too" }}
{{- end }}
{{- $lastCall := add .Values.drainDelaySeconds .Values.sessionGraceSeconds .Values.callGraceSeconds }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "ironctl.metadata" . | nindent 2 }}
spec:
  serviceName: {{ $name }}-replicas
  podManagementPolicy: Parallel
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "ironctl.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ironctl.labels" . | nindent 8 }}
      annotations:
        # The server reads its policy once.
        checksum/policy: {{ toJson .Values.policy | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if eq .Values.rights "userNamespace" }}
      hostUsers: false
      {{- end }}
      terminationGracePeriodSeconds: {{ add $lastCall 15 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        {{- if .Values.storage.size }}
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      initContainers:
        {{- range $number, $image := .Values.images }}
        - name: image-{{ $number }}
          {{- include "ironctl.image" $ | nindent 10 }}
          {{- if $image.pull }}
          args: {{ concat (list "image" "pull" $image.pull) ($image.args | default list) | toJson }}
          {{- else if and $image.file $image.tag $.Values.imagesVolume }}
          args: {{ list "image" "import" (printf "/images/%s" $image.file) "--tag" $image.tag | toJson }}
          {{- else }}
          {{- fail "each of images needs pull, or else file, tag and an imagesVolume" }}
          {{- end }}
          securityContext: {{- include "ironctl.leastRights" $ | nindent 12 }}
          resources:
            requests: {cpu: 100m}
            limits: {memory: {{ $.Values.budget.headroomMiB | int }}Mi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/ironctl}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.imagesVolume }}
            - {name: images, mountPath: /images, readOnly: true}
            {{- end }}
        {{- end }}
      containers:
        - name: ironctl
          {{- include "ironctl.image" . | nindent 10 }}
          args:
            - mcp
            - serve
            - --http={{ .Values.listenAddress }}:9000
            - --policy=/etc/ironctl/policy/policy.json
            - --budget-memory={{ int .Values.budget.memoryMiB }}m
            - --budget-cpus={{ .Values.budget.cpus }}
            - --max-sessions={{ int .Values.budget.sessions }}
            - --max-calls=128
            - --drain-delay={{ int .Values.drainDelaySeconds }}
            - --drain-sessions={{ int .Values.sessionGraceSeconds }}
            - --drain-timeout={{ $lastCall }}
            {{- if .Values.clientsSecret }}
            - --clients=/etc/ironctl/clients/clients.json
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/ironctl/tls/tls.crt
            - --tls-key=/etc/ironctl/tls/tls.key
            {{- if .Values.tls.hasCa }}
            - --peer-ca=/etc/ironctl/tls/ca.crt
            {{- end }}
            {{- range include "ironctl.serverNames" . | fromJsonArray }}
            - {{ printf "--server-name=%s" . | quote }}
            {{- end }}
            # Prometheus calls a pod by its address.
            - --server-name=[$(POD_IP)]
            {{- end }}
            - --replica=$(POD_NAME)
            {{- range until (int .Values.maxReplicas) }}
            - --peer={{ $scheme }}://{{ $name }}-{{ . }}.{{ $name }}-replicas.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}:9000
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toString . | quote }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with .Values.tokenSecret }}
            - {name: IRONCLAW_MCP_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: token}}}
            {{- end }}
          ports:
            - {name: {{ $scheme }}, containerPort: 9000}
          readinessProbe:
            httpGet: {path: /readyz, port: 9000, scheme: {{ upper $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: 9000, scheme: {{ upper $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
            # A restart ends every session, so a replica that is only busy must not get one.
            failureThreshold: 6
          securityContext:
            {{- if eq .Values.rights "privileged" }}
            privileged: true
            readOnlyRootFilesystem: true
            {{- else }}
            {{- include "ironctl.leastRights" . | nindent 12 }}
            procMount: Unmasked
            appArmorProfile: {{ toJson .Values.appArmorProfile }}
            seLinuxOptions: {{ toJson .Values.seLinuxOptions }}
            {{- end }}
            seccompProfile: {{ toJson .Values.seccompProfile }}
          {{- $memory := add .Values.budget.memoryMiB .Values.budget.headroomMiB }}
          resources:
            requests: {cpu: {{ quote .Values.cpuRequest }}, memory: {{ $memory }}Mi}
            limits: {memory: {{ $memory }}Mi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/ironctl}
            - {name: tmp, mountPath: /tmp}
            - {name: policy, mountPath: /etc/ironctl/policy, readOnly: true}
            {{- if .Values.clientsSecret }}
            - {name: clients, mountPath: /etc/ironctl/clients, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/ironctl/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: {{ .Values.policyConfigMap | default $name | quote }}}}
        {{- if not .Values.storage.size }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- with .Values.clientsSecret }}
        - {name: clients, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.imagesVolume }}
        - {{ merge (dict "name" "images") . | toJson }}
        {{- end }}
  {{- if .Values.storage.size }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .Values.storage.size }}}}
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
