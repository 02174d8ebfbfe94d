# What the account of `muster controller` needs, without webhooks. docs/access.md lists the rest.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-controller}
rules:
  # For the API.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [get, list, watch, create]}
  # For admission.
  - {apiGroups: [kueue.x-k8s.io, muster.dev], resources: ["*"], verbs: &write [get, list, watch, create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [nodes, namespaces, limitranges], verbs: &read [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: *read}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *read}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates], verbs: *read}
  # For jobs and their pods.
  - {apiGroups: [""], resources: [pods, pods/status], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [batch], resources: [jobs, jobs/status], verbs: &edit [get, list, watch, patch]}
  - {apiGroups: [jobset.x-k8s.io, kubeflow.org, ray.io, leaderworkerset.x-k8s.io], resources: ["*"], verbs: *edit}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: *edit}
  - {apiGroups: [scheduling.k8s.io], resources: [workloads, podgroups, compositepodgroups], verbs: *write}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: *write}
  - {apiGroups: [""], resources: [podtemplates], verbs: *write}
