{{- if (include "muster.features" . | fromYaml).certManager }}
{{- $namespace := quote .Release.Namespace }}
# Under a lasting CA, the bundle stays the same while a renewed certificate makes its way to the pods.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: muster-webhook-root, namespace: {{ $namespace }}}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: muster-webhook-ca, namespace: {{ $namespace }}}
spec:
  isCA: true
  commonName: muster-webhook-ca
  secretName: muster-webhook-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: muster-webhook-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: muster-webhook-ca, namespace: {{ $namespace }}}
spec:
  ca: {secretName: muster-webhook-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: muster-webhook, namespace: {{ $namespace }}}
spec:
  dnsNames: [muster-webhook.{{ .Release.Namespace }}.svc]
  secretName: muster-webhook-certificate
  issuerRef: {name: muster-webhook-ca}
{{- end }}
