# The cluster of monday.yaml, 24 hours later. The last pod is new: it ran for six hours in between.
apiVersion: v1
kind: Namespace
metadata: {name: shop, uid: namespace-shop, labels: {team: storefront}}
---
apiVersion: v1
kind: Namespace
metadata: {name: analytics, uid: namespace-analytics, labels: {team: data}}
---
apiVersion: v1
kind: Node
metadata:
  name: node-a
  uid: node-a
  creationTimestamp: "2026-03-01T09:00:00Z"
  labels: {node.kubernetes.io/instance-type: m6i.xlarge, pool: general}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  uid: node-b
  creationTimestamp: "2026-03-01T09:00:00Z"
  labels: {node.kubernetes.io/instance-type: m6i.xlarge, pool: general}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, uid: pod-web}
spec:
  nodeName: node-a
  containers: [{name: web, resources: {requests: {cpu: "2", memory: 8Gi}}}]
status:
  phase: Running
  conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2026-03-01T10:00:00Z"}]
---
apiVersion: v1
kind: Pod
metadata: {name: dashboard, namespace: analytics, uid: pod-dashboard}
spec:
  nodeName: node-b
  containers: [{name: dashboard, resources: {requests: {cpu: "1", memory: 4Gi}}}]
status:
  phase: Running
  conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2026-03-01T10:00:00Z"}]
---
apiVersion: v1
kind: Pod
metadata: {name: import, namespace: analytics, uid: pod-import}
spec:
  nodeName: node-b
  containers: [{name: import, resources: {requests: {cpu: "2", memory: 8Gi}}}]
status:
  phase: Succeeded
  conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2026-03-02T02:00:00Z"}]
  containerStatuses: [{name: import, state: {terminated: {finishedAt: "2026-03-02T08:00:00Z"}}}]
