# Generated from the models by `python -m crds.definitions`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Topology
    listKind: TopologyList
    singular: topology
    plural: topologies
    shortNames:
    - topo
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: How nodes are grouped, so that a gang can be kept close together.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The levels of the hierarchy.
            properties:
              levels:
                description: Widest first.
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: cannot change; create another Topology
                  rule: self == oldSelf
                - message: list each label once
                  rule: self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))
                - message: move kubernetes.io/hostname to the end
                  rule: self.all(a, a.nodeLabel != 'kubernetes.io/hostname') || self[size(self) - 1].nodeLabel ==
                    'kubernetes.io/hostname'
                items:
                  description: One level of grouping, such as a rack.
                  properties:
                    nodeLabel:
                      description: The node label whose value names a domain of this level.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                  required:
                  - nodeLabel
                  type: object
            required:
            - levels
            type: object
        required:
        - spec
        type: object
