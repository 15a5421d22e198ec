{{- if and (include "census.hasVolume" .) (not .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "census.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # `helm uninstall` must not delete the history.
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
