# `helm test --logs` runs `kube-census check` with the same settings and permissions as the job.
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "census.name" . }}-check
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "census.podLabels" . | nindent 4 }}
  annotations:
    {{- merge (dict "helm.sh/hook" "test") .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  activeDeadlineSeconds: {{ .Values.activeDeadlineSeconds }}
  {{- include "census.pod" (dict "root" . "command" "check") | nindent 2 }}
