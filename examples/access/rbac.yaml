# Roles for callers of Muster's API on Kubernetes. docs/access.md says how to bind them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-queue-reader}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses, admissionchecks, provisioningrequestconfigs]
    verbs: &read [get, list, watch]
  - {apiGroups: [muster.dev], resources: [queuepolicies], verbs: *read}
  - {apiGroups: [""], resources: [nodes], verbs: *read}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: *read}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *read}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: *read}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-team-reader}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads, localqueues], verbs: &read [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces, limitranges, events], verbs: *read}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: *read}
  - apiGroups: [batch, jobset.x-k8s.io, kubeflow.org, ray.io]
    resources: [jobs, jobsets, pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs, rayjobs, rayclusters]
    verbs: *read
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-submitter}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: &write [create, patch, delete]}
  - apiGroups: [batch, jobset.x-k8s.io, kubeflow.org, ray.io]
    resources: [jobs, jobsets, pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs, rayjobs, rayclusters]
    verbs: *write
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-admin}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: ["*"], verbs: &write [create, patch, delete]}
  - {apiGroups: [muster.dev], resources: [queuepolicies], verbs: *write}
  - {apiGroups: [muster.dev], resources: [auditentries], verbs: [list]}
