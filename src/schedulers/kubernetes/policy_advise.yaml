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
    - expression: "!variables.isAdvised || !variables.hasTarget || variables.targetSeconds > 0.0"
      message: "migtune: this job's target cannot be read, so its request stays as it is. Write a duration such as 2h or 90m"
    - expression: "!variables.isAdvised || variables.targetSeconds == 0.0 || size(variables.slices) > 0"
      message: "migtune: no open slice is sure to meet this job's target, so it keeps its whole GPU"
    - expression: "!variables.isAdvised || size(variables.slices) == 0"
      messageExpression: >-
        'migtune: ' + variables.message + (size(variables.openSlices) == 0
        ? '. It keeps its whole GPU, because ' + variables.obstacles[0]
        : variables.mayChange
        ? '. Its pods will ask for ' + variables.openSlices[0].resource + '. To keep a whole GPU, label them migtune/policy=off'
        : [variables.isApplied ? variables.whyOnlyAdvised : variables.entry.why].map(why, why == '' ? '' : '. It is only advised, because ' + why)[0]
        + '. To use the slice, ask for ' + variables.openSlices[0].resource
        + (variables.openSlices[0].resource == 'nvidia.com/gpu' ? '' : ' in place of nvidia.com/gpu')
        + (variables.openSlices[0].selector == '' ? '' : ' on nodes with ' + variables.openSlices[0].selector))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: migtune-advice}
spec:
  policyName: migtune-advice
  validationActions: [Warn]
  paramRef: {name: migtune-policy, namespace: "@NAMESPACE@", parameterNotFoundAction: Allow}
  matchResources: {namespaceSelector: {matchLabels: {migtune/policy: enabled}}}
