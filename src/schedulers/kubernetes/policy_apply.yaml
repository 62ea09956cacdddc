apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicy
metadata: {name: migtune-apply}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
@VARIABLES@
    # The last digit of its owner's random UID draws a pod for a trial.
    - name: slice
      expression: >-
        !variables.mayChange ? [] : (variables.owners[0].uid.matches('@DRAWN@') ? [6, 3] : [3])
        .map(at, [variables.entry[at], variables.entry[at + 1], variables.entry[at + 2]])
        .filter(s, s[0] != '' && int(s[1]) <= object.spec.?activeDeadlineSeconds.orValue(int(s[1])))
    - name: at
      expression: "object.spec.containers.map(c, c.name).indexOf(variables.askers[0].name)"
  mutations:
    # Requests were copied from limits before admission, so both must change.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.slice) == 0 || variables.at < 0 ? [] :
          (variables.askers[0].resources.?requests['nvidia.com/gpu'].hasValue() ? ['limits', 'requests'] : ['limits'])
          .map(part, '/spec/containers/' + string(variables.at) + '/resources/' + part + '/')
          .map(path, JSONPatch{op: 'move', from: path + 'nvidia.com~1gpu', path: path + jsonpatch.escapeKey(variables.slice[0][0])})
          + (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}])
          + (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + [JSONPatch{op: 'add', path: '/metadata/labels/migtune~1applied', value: variables.slice[0][2]},
          JSONPatch{op: 'add', path: '/metadata/annotations/migtune~1advice', value: variables.slice[0][2].startsWith('trial')
          ? 'this run is a trial of a smaller slice, and may be slower' : variables.entry[1]}]
          + (variables.entry[2] == '' ? [] :
          (has(object.spec.affinity) ? [] : [JSONPatch{op: 'add', path: '/spec/affinity', value: {}}])
          + [JSONPatch{op: 'add', path: '/spec/affinity/nodeAffinity', value:
          {'requiredDuringSchedulingIgnoredDuringExecution': {'nodeSelectorTerms': [{'matchExpressions': [
          {'key': dyn('nvidia.com/gpu.product'), 'operator': dyn('In'), 'values': dyn(variables.entry[2].split(','))}]}]}}}])
---
apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicyBinding
metadata: {name: migtune-apply}
spec:
  policyName: migtune-apply
  paramRef: {name: migtune-policy, namespace: "@NAMESPACE@", parameterNotFoundAction: Allow}
  matchResources: {namespaceSelector: {matchLabels: {migtune/policy: enabled}}}
