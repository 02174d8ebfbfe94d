# Generated from the models by `python -m crds.definitions`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    singular: resourceflavor
    plural: resourceflavors
    shortNames:
    - flavor
    - flavors
    - rf
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: A kind of node, such as one GPU model, for which queues hold quota.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which nodes the flavor stands for.
            properties:
              nodeLabels:
                description: The nodes' labels; added to pods as a node selector.
                maxProperties: 8
                type: object
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  type: string
              nodeTaints:
                description: Taints that a pod set must tolerate to get this flavor.
                maxItems: 8
                type: array
                x-kubernetes-validations:
                - message: use NoSchedule, PreferNoSchedule or NoExecute
                  rule: self.all(t, t.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute'])
                items:
                  description: Keeps away the pods that do not tolerate it.
                  properties:
                    key:
                      description: The taint's name.
                      type: string
                    value:
                      description: The taint's value.
                      type: string
                    effect:
                      description: NoSchedule, PreferNoSchedule or NoExecute.
                      type: string
                    timeAdded:
                      description: When the taint was set.
                      format: date-time
                      type: string
                  required:
                  - key
                  - effect
                  type: object
              tolerations:
                description: Added to the pods that get this flavor.
                maxItems: 8
                type: array
                x-kubernetes-validations:
                - message: operator must be Equal or Exists
                  rule: self.all(t, !has(t.operator) || t.operator in ['', 'Equal', 'Exists'])
                - message: Exists takes no value, and Equal needs a key
                  rule: 'self.all(t, has(t.operator) && t.operator == ''Exists'' ? !has(t.value) || t.value == ''''
                    : has(t.key) && t.key != '''')'
                - message: use NoSchedule, PreferNoSchedule or NoExecute
                  rule: self.all(t, !has(t.effect) || t.effect in ['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute'])
                - message: tolerationSeconds needs the effect NoExecute
                  rule: self.all(t, !has(t.tolerationSeconds) || has(t.effect) && t.effect == 'NoExecute')
                items:
                  description: Lets a pod run in spite of a taint.
                  properties:
                    key:
                      description: The taint's name; empty for any.
                      type: string
                    operator:
                      description: Equal compares the value; Exists accepts any.
                      type: string
                    value:
                      description: The taint's value.
                      type: string
                    effect:
                      description: The taint's effect; empty for any.
                      type: string
                    tolerationSeconds:
                      description: How long to stay under a NoExecute taint.
                      type: integer
                  type: object
              topologyName:
                description: The Topology by which pods are placed on the nodes.
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                type: string
            type: object
            x-kubernetes-validations:
            - message: a flavor with a topologyName needs at least one of nodeLabels
              rule: '!has(self.topologyName) || self.topologyName == '''' || has(self.nodeLabels) && size(self.nodeLabels)
                > 0'
            - message: topologyName cannot change once topologyName is set; create another flavor
              rule: '!has(oldSelf.topologyName) || oldSelf.topologyName == '''' || (has(self.topologyName) ? has(oldSelf.topologyName)
                && self.topologyName == oldSelf.topologyName : !has(oldSelf.topologyName))'
            - message: nodeLabels cannot change once topologyName is set; create another flavor
              rule: '!has(oldSelf.topologyName) || oldSelf.topologyName == '''' || (has(self.nodeLabels) ? has(oldSelf.nodeLabels)
                && self.nodeLabels == oldSelf.nodeLabels : !has(oldSelf.nodeLabels))'
            - message: tolerations cannot change once topologyName is set; create another flavor
              rule: '!has(oldSelf.topologyName) || oldSelf.topologyName == '''' || (has(self.tolerations) ? has(oldSelf.tolerations)
                && self.tolerations == oldSelf.tolerations : !has(oldSelf.tolerations))'
        type: object
