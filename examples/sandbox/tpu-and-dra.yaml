# One whole 4x4 TPU slice.
apiVersion: batch/v1
kind: Job
metadata:
  name: distill
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        muster.dev/run-seconds: "5"
    spec:
      restartPolicy: Never
      nodeSelector:
        cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice
        cloud.google.com/gke-tpu-topology: 4x4
      containers:
      - name: main
        image: example.com/distill
        resources:
          limits: {google.com/tpu: 4}
---
# Two pods that each claim four GPUs by Dynamic Resource Allocation.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: four-gpus}
spec:
  spec:
    devices:
      requests:
      - name: gpus
        exactly: {deviceClassName: gpu.nvidia.com, count: 4}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        muster.dev/run-seconds: "5"
    spec:
      restartPolicy: Never
      resourceClaims: [{name: gpus, resourceClaimTemplateName: four-gpus}]
      containers:
      - name: main
        image: example.com/evaluate
        resources:
          claims: [{name: gpus}]
