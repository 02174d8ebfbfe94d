# All 64 GPUs that production owns, in one block. Whoever borrowed them gives way.
apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
  labels: {kueue.x-k8s.io/queue-name: production}
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    metadata:
      annotations:
        muster.dev/run-seconds: "5"
        kueue.x-k8s.io/podset-required-topology: cloud.google.com/gce-topology-block
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/urgent
        resources:
          limits: {nvidia.com/gpu: 8}
