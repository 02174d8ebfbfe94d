apiVersion: v2
name: muster
description: Batch admission, quota and gang placement for shared GPU and TPU clusters
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhooks use matchConditions.
kubeVersion: ">=1.30.0-0"
