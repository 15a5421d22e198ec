apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "census.metadata" . | nindent 2 }}
spec:
  schedule: "{{ include "census.minutes" . }} * * * *"
  timeZone: Etc/UTC # UTC never skips or repeats an hour. The reports follow the setting time_zone.
  suspend: {{ .Values.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: {{ .Values.startingDeadlineSeconds }}
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # Without it, one hung run would block all later ones. A pod that watches lasts for most of the interval.
      activeDeadlineSeconds: {{ max .Values.activeDeadlineSeconds (include "census.watchSeconds" . | empty | ternary 0 (add (mul .Values.intervalMinutes 60) 60)) }}
      backoffLimit: {{ .Values.backoffLimit }}
      podFailurePolicy:
        rules:
          # Exit status 2 means an invalid setting, and 3 a partial snapshot that was published. A retry fixes neither.
          - action: FailJob
            onExitCodes: {containerName: census, operator: In, values: [2, 3]}
      template:
        metadata:
          labels:
            {{- include "census.podLabels" . | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          {{- include "census.pod" (dict "root" . "command" .Values.step) | nindent 10 }}
