{{- if and .Values.rbac.create (ne .Values.step "report") }}
{{- $name := printf "%s-%s" (include "census.name" .) .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "census.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications, sparkconnects]
    verbs: [list, watch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [scheduledsparkapplications]
    verbs: [list]
  - apiGroups: [spark.apache.org]
    resources: [sparkapplications, sparkclusters]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "census.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "census.serviceAccount" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
