{{- if or .Values.settings.smtp_password (regexMatch "://[^/@]*:[^@]*@|password=" (toString .Values.settings.database)) }}
{{- fail "The value `settings` goes into a ConfigMap, which is no place for a password. Put CENSUS_DATABASE or CENSUS_SMTP_PASSWORD in existingSecret." }}
{{- end }}
{{- if or .Values.env.CENSUS_SMTP_PASSWORD (regexMatch "://[^/@]*:[^@]*@|password=" (toString .Values.env.CENSUS_DATABASE)) }}
{{- fail "The value `env` goes into the pod's spec, which is no place for a password. Put CENSUS_DATABASE or CENSUS_SMTP_PASSWORD in existingSecret." }}
{{- end }}
{{- if .Values.settings.interval }}
{{- fail "Set intervalMinutes instead of settings.interval, so that the schedule agrees with it." }}
{{- end }}
{{- if and (eq .Values.step "snapshot") (not (or .Values.settings.cluster .Values.settings.clusters)) }}
{{- fail "Each cluster of a fleet needs a name of its own. Set settings.cluster." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "census.metadata" . | nindent 2 }}
data:
  {{- merge (dict "census.yaml" (toYaml .Values.settings)) .Values.files | toYaml | nindent 2 }}
