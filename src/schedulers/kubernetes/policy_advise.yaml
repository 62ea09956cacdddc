apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: migtune-advice}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
@VARIABLES@
  validations:
    - expression: "!variables.isAdvised || variables.entry[3] == ''"
      messageExpression: >-
        'migtune: ' + variables.entry[1] + (variables.mayChange
        ? '. Its pods will ask for ' + variables.entry[3] + '. To keep a whole GPU, label them migtune/policy=off'
        : '. To use it, ask for ' + variables.entry[3] + ' in place of nvidia.com/gpu')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: migtune-advice}
spec:
  policyName: migtune-advice
  validationActions: [Warn]
  paramRef: {name: migtune-policy, namespace: "@NAMESPACE@", parameterNotFoundAction: Allow}
  matchResources: {namespaceSelector: {matchLabels: {migtune/policy: enabled}}}
