apiVersion: v2
name: kube-census
description: A CronJob that reports who holds the cluster's capacity.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0" # A CronJob's timeZone field needs this version.
