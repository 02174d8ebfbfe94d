# 96 GPUs, of which research owns 64 and borrows 32. Each four ranks share a rack.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  completionMode: Indexed
  completions: 12
  parallelism: 12
  template:
    metadata:
      annotations:
        muster.dev/run-seconds: "60"
        kueue.x-k8s.io/podset-slice-required-topology: cloud.google.com/gce-topology-subblock
        kueue.x-k8s.io/podset-slice-size: "4"
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/train
        resources:
          limits: {nvidia.com/gpu: 8}
