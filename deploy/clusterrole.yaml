# This role lets kube-census list these kinds and watch some of them, and nothing else.
# It cannot read a Secret or change anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-census-reader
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
  name: kube-census-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-census-reader
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: kube-census # The EKS access entry puts the function's role in this group.
