# Generated from the models by `python -m crds.definitions`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequestconfigs.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ProvisioningRequestConfig
    listKind: ProvisioningRequestConfigList
    singular: provisioningrequestconfig
    plural: provisioningrequestconfigs
    shortNames:
    - prc
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: The settings of an AdmissionCheck that has a cluster autoscaler provide the nodes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How to ask the autoscaler for a Workload's nodes.
            properties:
              provisioningClassName:
                description: The autoscaler's mode of provisioning.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              parameters:
                description: Passed on to that mode.
                maxProperties: 100
                type: object
                additionalProperties:
                  maxLength: 255
                  type: string
              managedResources:
                description: Only pod sets that request one of these are asked for; all if empty.
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
                items:
                  type: string
              retryStrategy:
                description: What happens after a request fails.
                properties:
                  backoffLimitCount:
                    default: 3
                    description: Retries before the check rejects.
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  backoffBaseSeconds:
                    default: 60
                    description: The first pause; each later one doubles.
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  backoffMaxSeconds:
                    default: 1800
                    description: The longest pause.
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                type: object
                default:
                  backoffBaseSeconds: 60
                  backoffLimitCount: 3
                  backoffMaxSeconds: 1800
              podSetUpdates:
                description: What steers the pods to the nodes that were provisioned.
                properties:
                  nodeSelector:
                    description: Labels to require.
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - key
                    x-kubernetes-list-type: map
                    items:
                      description: A node label whose value the autoscaler reports.
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        valueFromProvisioningClassDetail:
                          description: The key in the request's status.provisioningClassDetails.
                          maxLength: 32768
                          minLength: 1
                          type: string
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                      type: object
                type: object
              podSetMergePolicy:
                description: Which pod sets are asked for as one; none if unset.
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
                type: string
            required:
            - provisioningClassName
            type: object
        required:
        - spec
        type: object
