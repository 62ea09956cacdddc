{{- $own := .Values.policy | default dict }}
{{- if $own.enabled }}
{{- $mode := $own.mode }}
{{- if not (has $mode (list "advise" "apply")) }}
{{- fail "policy.mode must be advise or apply. To turn the policy off, set policy.enabled=false" }}
{{- end }}
{{- $api := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" | ternary "v1" "v1beta1" }}
# The renewal makes the one Advice object. It goes when this definition does.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: advices.migtune.x-k8s.io}
spec:
  group: migtune.x-k8s.io
  scope: Namespaced
  names: {kind: Advice, plural: advices}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          # Were it merged key by key, taking the last key out would leave a null, which the API server refuses.
          properties: {data: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}}
{{- range $part := eq $mode "apply" | ternary (list "advise" "apply") (list "advise") }}
---
{{ printf "files/policy-%s.yaml" $part | $.Files.Get | replace "@NAMESPACE@" $.Release.Namespace | replace "@API@" $api }}
{{- end }}
{{- end }}
