apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicy
metadata: {name: migtune-apply}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: @HOLDER@
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
@VARIABLES@
    - name: slice
      expression: "variables.openSlices[0]"
    - name: container
      expression: "object.spec.containers.map(c, c.name).indexOf(variables.askers[0].name)"
  mutations:
    # Requests were copied from limits before admission, so both must change.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.mayChange || variables.container < 0 ? [] :
          (variables.askers[0].resources.?requests['nvidia.com/gpu'].hasValue() ? ['limits', 'requests'] : ['limits'])
          .filter(part, variables.slice.resource != 'nvidia.com/gpu')
          .map(part, '/spec/containers/' + string(variables.container) + '/resources/' + part + '/')
          .map(path, JSONPatch{op: 'move', from: path + 'nvidia.com~1gpu', path: path + jsonpatch.escapeKey(variables.slice.resource)})
          + (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}])
          + (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + [JSONPatch{op: 'add', path: '/metadata/labels/migtune~1applied', value: variables.slice.mark},
          JSONPatch{op: 'add', path: '/metadata/annotations/migtune~1entry', value: variables.key},
          JSONPatch{op: 'add', path: '/metadata/annotations/migtune~1advice', value: variables.message}]
          + (variables.slice.selector == '' ? [] :
          (has(object.spec.nodeSelector) ? [] : [JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {}}])
          + variables.slice.selector.split(',').map(label, label.split('='))
          .map(label, JSONPatch{op: 'add', path: '/spec/nodeSelector/' + jsonpatch.escapeKey(label[0]), value: label[1]}))
          + (variables.slice.taints == '' ? [] :
          (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}])
          + variables.slice.taints.split(',').map(taint, taint.split('='))
          .map(taint, JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': taint[0], 'value': taint[1], 'effect': taint[2]}}))
          + (variables.slice.products == '' ? [] :
          (has(object.spec.affinity) ? [] : [JSONPatch{op: 'add', path: '/spec/affinity', value: {}}])
          + [JSONPatch{op: 'add', path: '/spec/affinity/nodeAffinity', value:
          {'requiredDuringSchedulingIgnoredDuringExecution': {'nodeSelectorTerms': [{'matchExpressions': [
          {'key': dyn('nvidia.com/gpu.product'), 'operator': dyn('In'), 'values': dyn(variables.slice.products.split(','))}]}]}}}])
---
apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicyBinding
metadata: {name: migtune-apply}
spec:
  policyName: migtune-apply
  paramRef: {name: migtune-policy, namespace: "@NAMESPACE@", parameterNotFoundAction: Allow}
  matchResources: {namespaceSelector: {matchLabels: {migtune/policy: enabled}}}
---
# Before 0.12, Kueue leaves no sign on a Job's pods. So this puts one on the Jobs that a queue holds back.
apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicy
metadata: {name: migtune-queued}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
  matchConditions:
    - name: is-queued
      expression: "object.spec.?suspend.orValue(false) || 'kueue.x-k8s.io/queue-name' in object.metadata.?labels.orValue({})"
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{template: Object.spec.template{metadata: Object.spec.template.metadata{
          annotations: {'migtune/queued': 'true'}}}}}
---
apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicyBinding
metadata: {name: migtune-queued}
spec:
  policyName: migtune-queued
  matchResources: {namespaceSelector: {matchLabels: {migtune/policy: enabled}}}
---
# A pod cannot see its Job's deadline or parallelism. So this puts both on the template of a Job that has either.
apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicy
metadata: {name: migtune-job-limits}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
  matchConditions:
    - name: asks-for-a-gpu
      expression: "object.spec.template.spec.containers.exists(c, 'nvidia.com/gpu' in c.?resources.?limits.orValue({}))"
    - name: has-limits
      expression: "has(object.spec.activeDeadlineSeconds) || object.spec.?parallelism.orValue(1) > 1"
  variables:
@JOB_LIMITS@
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{template: Object.spec.template{metadata: Object.spec.template.metadata{annotations: {
          'migtune/parallelism': string(variables.jobParallelism), 'migtune/seconds-for-each-pod': string(variables.jobSeconds)}}}}}
---
apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicyBinding
metadata: {name: migtune-job-limits}
spec:
  policyName: migtune-job-limits
  matchResources: {namespaceSelector: {matchLabels: {migtune/policy: enabled}}}
