# docs/cronjob.md describes these values.

image:
  repository: kube-census # Build the image from the Dockerfile, and push it to your own registry.
  tag: "" # The default is the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# The command that each job runs: run, or in a fleet either snapshot or report (docs/fleets.md).
step: run

# The time between runs, which must divide an hour. A gap of more than three intervals counts as unobserved.
intervalMinutes: 5
suspend: false
activeDeadlineSeconds: 600
startingDeadlineSeconds: 120
backoffLimit: 1

# A second container in the job's pod records the changes between two runs (docs/watching.md).
watch:
  enabled: true
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 512Mi}

# kube-census's own settings, as in its config file (docs/settings.md). Passwords go in existingSecret.
settings: {}
# The name of a Secret whose keys are environment variables, such as CENSUS_DATABASE or CENSUS_SMTP_PASSWORD.
# It can also hold a webhook's URL under any key, which the settings then name as `webhook_secret: env:KEY`.
existingSecret: ""
# Further environment variables, such as AWS_REGION.
env: {}
# Files that the settings refer to, by name and content. They are mounted in /etc/kube-census.
files: {}

# A volume at /data. It holds the history and the reports, unless the settings put them elsewhere.
persistence:
  enabled: true
  size: 10Gi
  storageClass: ""
  existingClaim: ""

serviceAccount:
  create: true
  name: "" # The default is the release's full name.
  annotations: {} # For IRSA, set eks.amazonaws.com/role-arn here.

rbac:
  create: true

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
