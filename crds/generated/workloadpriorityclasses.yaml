# Generated from the models by `python -m crds.definitions`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    listKind: WorkloadPriorityClassList
    singular: workloadpriorityclass
    plural: workloadpriorityclasses
    shortNames:
    - wpc
  versions:
  - name: v1beta2
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Value
      type: integer
      jsonPath: .value
    schema:
      openAPIV3Schema:
        description: A named priority for queueing and preemption, which leaves the pods' own priority alone.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          value:
            description: Higher values go first.
            maximum: 2147483647
            minimum: -2147483648
            type: integer
          description:
            description: When to use this class.
            maxLength: 2048
            type: string
        required:
        - value
        type: object
