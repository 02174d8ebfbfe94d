# The example fleet: two blocks of two GPU racks, and two TPU slices.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: gpu-network}
spec:
  levels:
  - nodeLabel: example.com/block
  - nodeLabel: example.com/rack
  - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: tpu-slices}
spec:
  levels:
  - nodeLabel: example.com/slice
  - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec:
  nodeLabels: {example.com/type: h100}
  topologyName: gpu-network
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: v6e}
spec:
  nodeLabels: {example.com/type: v6e}
  topologyName: tpu-slices
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a1-1
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-1}
  status: &gpu-node
    allocatable: {nvidia.com/gpu: 8, cpu: 192, memory: 1800Gi, pods: 110}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a1-2
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-2}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a1-3
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-3}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a1-4
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-4}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a2-1
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-1}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a2-2
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-2}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a2-3
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-3}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-a2-4
    labels: {example.com/type: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-4}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b1-1
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-1}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b1-2
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-2}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b1-3
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-3}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b1-4
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-4}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b2-1
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b2, kubernetes.io/hostname: gpu-b2-1}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b2-2
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b2, kubernetes.io/hostname: gpu-b2-2}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b2-3
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b2, kubernetes.io/hostname: gpu-b2-3}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-b2-4
    labels: {example.com/type: h100, example.com/block: b, example.com/rack: b2, kubernetes.io/hostname: gpu-b2-4}
  status: *gpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s1-1
    labels: {example.com/type: v6e, example.com/slice: s1, kubernetes.io/hostname: tpu-s1-1}
  status: &tpu-node
    allocatable: {google.com/tpu: 4, cpu: 180, memory: 720Gi, pods: 110}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s1-2
    labels: {example.com/type: v6e, example.com/slice: s1, kubernetes.io/hostname: tpu-s1-2}
  status: *tpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s1-3
    labels: {example.com/type: v6e, example.com/slice: s1, kubernetes.io/hostname: tpu-s1-3}
  status: *tpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s1-4
    labels: {example.com/type: v6e, example.com/slice: s1, kubernetes.io/hostname: tpu-s1-4}
  status: *tpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s2-1
    labels: {example.com/type: v6e, example.com/slice: s2, kubernetes.io/hostname: tpu-s2-1}
  status: *tpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s2-2
    labels: {example.com/type: v6e, example.com/slice: s2, kubernetes.io/hostname: tpu-s2-2}
  status: *tpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s2-3
    labels: {example.com/type: v6e, example.com/slice: s2, kubernetes.io/hostname: tpu-s2-3}
  status: *tpu-node
- apiVersion: v1
  kind: Node
  metadata:
    name: tpu-s2-4
    labels: {example.com/type: v6e, example.com/slice: s2, kubernetes.io/hostname: tpu-s2-4}
  status: *tpu-node
