# Two pods of 8 GPUs in one rack, for the queue in quickstart.yaml.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: finetune
spec:
  queueName: main
  podSets:
  - name: workers
    count: 2
    topologyRequest:
      required: example.com/rack
    template:
      spec:
        containers:
        - name: trainer
          image: example.com/trainer:1
          resources:
            requests: {nvidia.com/gpu: 8, cpu: 48, memory: 512Gi}
