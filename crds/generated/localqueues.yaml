# Generated from the models by `python -m crds.definitions`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    singular: localqueue
    plural: localqueues
    shortNames:
    - queue
    - queues
    - lq
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: ClusterQueue
      type: string
      jsonPath: .spec.clusterQueue
    - name: Pending Workloads
      type: integer
      jsonPath: .status.pendingWorkloads
    - name: Admitted Workloads
      type: integer
      jsonPath: .status.admittedWorkloads
    schema:
      openAPIV3Schema:
        description: A namespace's way into a ClusterQueue.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Where the queue's Workloads go.
            properties:
              clusterQueue:
                description: The ClusterQueue whose quota they use.
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                type: string
                x-kubernetes-validations:
                - message: cannot change; create another LocalQueue
                  rule: self == oldSelf
              stopPolicy:
                default: None
                description: Hold admits nothing more; HoldAndDrain also evicts what is admitted.
                enum:
                - None
                - Hold
                - HoldAndDrain
                type: string
              fairSharing:
                description: The claim on spare capacity, relative to others.
                properties:
                  weight:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: A larger weight earns a larger share; 0 always goes last.
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                type: object
            type: object
          status:
            description: The queue's state and use.
            properties:
              conditions:
                description: The object's state, by type.
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  description: One observation about an object.
                  properties:
                    type:
                      description: What is observed.
                      maxLength: 316
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, as one word for programs.
                      maxLength: 1024
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation of the object that was observed.
                      type: integer
                  required:
                  - type
                  - status
                  type: object
              pendingWorkloads:
                description: Workloads that wait for quota.
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              reservingWorkloads:
                description: Workloads that hold quota.
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              admittedWorkloads:
                description: Workloads that are admitted and unfinished.
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              flavorsReservation:
                description: The quota that Workloads hold.
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  description: The use of one flavor.
                  properties:
                    name:
                      description: The flavor.
                      type: string
                    resources:
                      description: By resource.
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        description: The use of one resource.
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: How much is used.
                            pattern: ^([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                  required:
                  - name
                  type: object
              flavorsUsage:
                description: The part of it held by admitted Workloads.
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                items:
                  description: The use of one flavor.
                  properties:
                    name:
                      description: The flavor.
                      type: string
                    resources:
                      description: By resource.
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      items:
                        description: The use of one resource.
                        properties:
                          name:
                            description: The resource.
                            type: string
                          total:
                            anyOf:
                            - type: integer
                            - type: string
                            description: How much is used.
                            pattern: ^([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                        required:
                        - name
                        type: object
                  required:
                  - name
                  type: object
              fairSharing:
                description: The standing under fair sharing.
                properties:
                  weightedShare:
                    description: The largest borrowed share, in thousandths, over the weight.
                    type: integer
                  admissionFairSharingStatus:
                    description: Past use, which decays with time.
                    properties:
                      consumedResources:
                        description: By resource.
                        type: object
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                      lastUpdate:
                        description: When it was sampled.
                        format: date-time
                        type: string
                    type: object
                type: object
            type: object
        type: object
