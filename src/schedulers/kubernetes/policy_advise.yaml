apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: migtune-advice}
spec:
  failurePolicy: Ignore
  paramKind: @HOLDER@
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
@VARIABLES@
  validations:
    - expression: "!variables.isAdvised || variables.entry[3] == ''"
      messageExpression: >-
        'migtune: ' + variables.entry[1] + (variables.mayChange && variables.suits[0]
        ? '. Its pods will ask for ' + variables.entry[3] + '. To keep a whole GPU, label them migtune/policy=off'
        : '. To use it, ask for ' + variables.entry[3] + (variables.entry[3] == 'nvidia.com/gpu' ? '' : ' in place of nvidia.com/gpu')
        + (variables.offers[0][0] == '' ? '' : ' on nodes with ' + variables.offers[0][0]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: migtune-advice}
spec:
  policyName: migtune-advice
  validationActions: [Warn]
  paramRef: {name: migtune-policy, namespace: "@NAMESPACE@", parameterNotFoundAction: Allow}
  matchResources: {namespaceSelector: {matchLabels: {migtune/policy: enabled}}}
