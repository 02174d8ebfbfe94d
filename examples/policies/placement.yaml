# Keeps gangs inside NVLink domains, off the slow link between two blocks, and on reserved nodes where it can.
apiVersion: muster.dev/v1alpha1
kind: QueuePolicy
metadata:
  name: training
spec:
  cohorts: [research]
  placement:
    weights: {proximity: 2, packing: 1}
    preferredNodeLabels:
      - {key: example.com/capacity, value: reserved, weight: 10}
    linkCosts:
      - {level: nvidia.com/gpu.clique, cost: 5}
      - {level: example.com/block, cost: 20}
      - {level: example.com/block, between: [east, west], cost: 100}
  defragmentation:
    enabled: true
    maxMoves: 4
