{{/* A CronJob's name can have at most 52 characters. */}}
{{- define "census.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains "census" .Release.Name) -}}
{{- $name | trunc 52 | trimAll "-." -}}
{{- end -}}

{{- define "census.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "census.name" .) -}}
{{- end -}}

{{- define "census.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "census.metadata" -}}
name: {{ include "census.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "census.labels" . | nindent 2 }}
{{- end -}}

{{- define "census.podLabels" -}}
{{- merge (include "census.labels" . | fromYaml) .Values.podLabels | toYaml -}}
{{- end -}}

{{/* A fleet's writer (step: snapshot) stores in PostgreSQL and publishes nothing, so it needs no volume. */}}
{{- define "census.hasVolume" -}}
{{- if and .Values.persistence.enabled (ne .Values.step "snapshot") }}true{{ end -}}
{{- end -}}

{{/* The minute field of the schedule. A fleet's reporter starts up to two minutes after the writers. */}}
{{- define "census.minutes" -}}
{{- $every := int .Values.intervalMinutes -}}
{{- $first := eq .Values.step "report" | ternary (min 2 (sub $every 1)) 0 -}}
{{- if eq $every 60 }}{{ $first }}{{ else if $first }}{{ $first }}-59/{{ $every }}{{ else }}*/{{ $every }}{{ end -}}
{{- end -}}

{{/*
How long a second container watches, or nothing if none does. It shares the run's pod, and so its volume. Pods never
overlap, so it ends 45 seconds before the next is due. The API server can still replay that much.
*/}}
{{- define "census.watchSeconds" -}}
{{- if and .Values.watch.enabled (ne .Values.step "report") (gt (int .Values.intervalMinutes) 1) }}
{{- sub (mul .Values.intervalMinutes 60) 45 }}
{{- end -}}
{{- end -}}

{{/* The pod spec of the CronJob and of `helm test`. It takes the chart's context as .root, and .command. */}}
{{- define "census.pod" -}}
{{- $command := .command -}}
{{- with .root -}}
restartPolicy: Never
serviceAccountName: {{ include "census.serviceAccount" . }}
automountServiceAccountToken: {{ ne .Values.step "report" }}
enableServiceLinks: false {{- /* A Service called census would set CENSUS_* variables. */}}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
containers:
  {{- include "census.container" (dict "root" . "name" "census" "args" (list $command) "resources" .Values.resources) | nindent 2 }}
  {{- if and (ne $command "check") (include "census.watchSeconds" .) }}
  {{- $args := list "watch" "--for" (printf "%ss" (include "census.watchSeconds" .)) }}
  {{- include "census.container" (dict "root" . "name" "watch" "args" $args "resources" .Values.watch.resources) | nindent 2 }}
  {{- end }}
volumes:
  - name: settings
    configMap: {name: {{ include "census.name" . }}}
  - name: tmp
    emptyDir: {}
  {{- if include "census.hasVolume" . }}
  - name: data
    persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default (include "census.name" .) | quote }}}
  {{- end }}
{{- end -}}
{{- end -}}

{{/* One container of that pod. It takes the chart's context as .root, and .name, .args and .resources. */}}
{{- define "census.container" -}}
{{- $command := first .args -}}
{{- with .root -}}
- name: {{ $.name }}
  image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args: {{ toJson $.args }}
  workingDir: /data
  env:
    - {name: CENSUS_CONFIG, value: /etc/kube-census/census.yaml}
    - {name: CENSUS_INTERVAL, value: {{ .Values.intervalMinutes }}m}
    {{- range $name, $value := .Values.env }}
    - {name: {{ quote $name }}, value: {{ quote $value }}}
    {{- end }}
    {{- if and (eq .Values.step "report") (eq $command "check") }}
    - {name: CENSUS_CLUSTERS, value: none}
    {{- else if and (eq .Values.step "snapshot") (eq $command "check") }}
    - {name: CENSUS_OUTPUT, value: /tmp/unused}
    {{- end }}
    {{- $lasting := .Values.persistence.enabled | ternary list (list "database" "output") }}
    {{- if ne .Values.step "run" }}
    {{- $lasting = eq .Values.step "report" | ternary (append $lasting "database" | uniq) (list "database") }}
    {{- end }}
    {{- /* Each key is named, so that the pod does not start without it. Otherwise it would write to a disk that is lost. */}}
    {{- range $setting := $lasting }}
    {{- $variable := printf "CENSUS_%s" (upper $setting) }}
    {{- $given := get $.root.Values.env $variable | default (get $.root.Values.settings $setting) | toString }}
    {{- if and (not $given) $.root.Values.existingSecret }}
    - name: {{ $variable }}
      valueFrom: {secretKeyRef: {name: {{ quote $.root.Values.existingSecret }}, key: {{ $variable }}}}
    {{- else if and (ne $.root.Values.step "run") (eq $setting "database") (not (hasPrefix "postgres" $given)) }}
    {{- fail "A fleet's writers and reporter must share one PostgreSQL database. Put its URL in existingSecret, as CENSUS_DATABASE." }}
    {{- else if not (regexMatch "^(s3|postgres[a-z+]*)://" $given) }}
    {{- fail (printf "Without persistence, a local %s is lost with the pod. Point settings.%s elsewhere, or put %s in existingSecret." $setting $setting $variable) }}
    {{- end }}
    {{- end }}
  {{- with .Values.existingSecret }}
  envFrom:
    - secretRef: {name: {{ quote . }}}
  {{- end }}
  resources:
    {{- toYaml $.resources | nindent 4 }}
  securityContext:
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - {name: settings, mountPath: /etc/kube-census, readOnly: true}
    - {name: tmp, mountPath: /tmp}
    {{- if include "census.hasVolume" . }}
    - {name: data, mountPath: /data}
    {{- end }}
{{- end -}}
{{- end -}}
