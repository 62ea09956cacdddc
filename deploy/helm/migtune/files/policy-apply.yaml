# Generated from src/schedulers/kubernetes by `UPDATE_GOLDEN=1 cargo test`.
apiVersion: admissionregistration.k8s.io/@API@
kind: MutatingAdmissionPolicy
metadata: {name: migtune-apply}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: migtune.x-k8s.io/v1, kind: Advice}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    # The workload's name, as the recorder will give it: that of the owner, less what was generated.
    - name: owners
      expression: >-
        object.kind != 'Pod' ? [] : object.metadata.?ownerReferences.orValue([]).filter(o,
        o.?controller.orValue(false) && o.apiVersion in ['apps/v1', 'batch/v1'])
    - name: kind
      expression: "size(variables.owners) == 1 ? variables.owners[0].kind : object.kind"
    - name: name0
      expression: "size(variables.owners) == 1 ? variables.owners[0].name : object.metadata.?name.orValue('')"
    - name: generated
      expression: >-
        variables.name0.find(variables.kind == 'ReplicaSet' ? '-[bcdfghjklmnpqrstvwxz2456789]{6,10}$' : variables.kind == 'Job' ? '-[bcdfghjklmnpqrstvwxz2456789]{5}$' : '^$')
    # The end of a Job's name may be a parameter, such as -bs256.
    - name: isGeneratedJob
      expression: "variables.kind == 'Job' && variables.generated != '' && !variables.generated.matches('^-[a-z]+[0-9]{2,}[a-z]?$')"
    - name: name1
      expression: >-
        variables.kind == 'Job' && !variables.isGeneratedJob ? variables.name0
        : variables.name0.substring(0, size(variables.name0) - size(variables.generated))
    - name: name2
      expression: "variables.name1.substring(0, size(variables.name1) - size(variables.name1.find('[-_.]+([0-9]{4,4}[-]{1,1}[0-9]{2,2}[-]{1,1}[0-9]{2,2}|[0-9]{4,4}[-]{1,1}[0-9]{2,2}[-]{1,1}[0-9]{2,2}[-_Tt]{1,1}[-0-9:_]{1,}|[0-9]{8,8}[Tt]{1,1}[0-9]{4,6}|[0-9]{5,}|[0-9a-f]{8,8}[-]{1,1}[0-9a-f]{4,4}[-]{1,1}[0-9a-f]{4,4}[-]{1,1}[0-9a-f]{4,4}[-]{1,1}[0-9a-f]{12,12}|[0-9a-f]{10,})$')))"
    - name: key
      expression: >-
        request.namespace + '_' + variables.name2.substring(0, size(variables.name2) - size(variables.name2.find('[-_.]+([0-9]{4,4}[-]{1,1}[0-9]{2,2}[-]{1,1}[0-9]{2,2}|[0-9]{4,4}[-]{1,1}[0-9]{2,2}[-]{1,1}[0-9]{2,2}[-_Tt]{1,1}[-0-9:_]{1,}|[0-9]{8,8}[Tt]{1,1}[0-9]{4,6}|[0-9]{5,}|[0-9a-f]{8,8}[-]{1,1}[0-9a-f]{4,4}[-]{1,1}[0-9a-f]{4,4}[-]{1,1}[0-9a-f]{4,4}[-]{1,1}[0-9a-f]{12,12}|[0-9a-f]{10,})$')))
    - name: data
      expression: "params.?data.orValue({})"
    # The offers of the slice and of the trial, and which owners are the workload's.
    - name: at
      expression: "('at.' + variables.key) in variables.data ? variables.data['at.' + variables.key].split('|') : ['', '', '']"
    - name: isItsOwner
      expression: >-
        variables.kind in ['ReplicaSet', 'StatefulSet', 'Deployment'] ? variables.at[2] == 'service'
        : variables.kind in ['Job', 'CronJob'] && variables.at[2] != 'service' && !(variables.isGeneratedJob && variables.at[2] == 'job')
    # Mode, message, products, and for the slice and then the trial: resource, seconds needed, mark.
    - name: entry
      expression: "variables.isItsOwner && variables.key in variables.data ? variables.data[variables.key].split('|') : []"
    # Of each offer: its selector, tolerations, labels, millicores and MiB. A size of 0 is not known.
    - name: offers
      expression: >-
        [variables.at[0], variables.at[1]].map(key, (key in variables.data ? variables.data[key] : '|||0|0').split('|'))
    - name: pod
      expression: >-
        object.kind == 'Pod' ? object : object.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template
    - name: tags
      expression: "[variables.pod.?metadata.?labels.orValue({}), variables.pod.?metadata.?annotations.orValue({})]"
    - name: askers
      expression: >-
        (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).filter(c,
        c.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/')))
    - name: isAdvised
      expression: >-
        size(variables.entry) == 9 && size(variables.askers) == 1
        && variables.askers[0].resources.limits.all(name, name == 'nvidia.com/gpu' || !name.startsWith('nvidia.com/'))
        && string(variables.askers[0].resources.limits['nvidia.com/gpu']) == '1'
        && !variables.askers[0].?env.orValue([]).exists(e, e.name == 'MIGTUNE_WORKLOAD')
        && !variables.tags.exists(t, 'migtune/policy' in t && t['migtune/policy'] != 'apply')
    # For each offer: whether its nodes have the pod's selector, or the slice of the product that it selects, and its size.
    - name: suits
      expression: >-
        variables.offers.map(offer, variables.isAdvised
        && variables.pod.spec.?nodeSelector.orValue({}).all(key, [key + '=' + variables.pod.spec.nodeSelector[key]]
        .all(label, label in offer[2].split(',') || offer[0].startsWith(label + '-MIG-')))
        && [['cpu', offer[3], 'm'], ['memory', offer[4], 'Mi']].all(size, size[1] == '0'
        || !quantity(string(variables.askers[0].resources.?requests[size[0]].orValue('0'))).isGreaterThan(quantity(size[1] + size[2]))))
    # Kueue has charged the pod as it is, a group's pods may work together, and another scheduler has its own rules.
    - name: mayChange
      expression: >-
        variables.isAdvised && (variables.entry[0] == 'apply' || variables.entry[0] == 'opt-in'
        && variables.tags.exists(t, 'migtune/policy' in t && t['migtune/policy'] == 'apply'))
        && !variables.tags.exists(t, t.exists(name, name.matches(
        '^migtune/queued$|^(kueue.x-k8s.io|jobset.sigs.k8s.io|leaderworkerset.sigs.k8s.io|scheduling.k8s.io|scheduling.x-k8s.io)/')))
        && !variables.askers[0].?image.orValue('').matches('vllm|sglang')
        && !has(variables.pod.spec.nodeName) && variables.pod.spec.?schedulerName.orValue('default-scheduler') == 'default-scheduler'
        && !variables.pod.spec.?affinity.?nodeAffinity.hasValue()
    # The last digit of its owner's random UID draws a pod for a trial.
    - name: slice
      expression: >-
        !variables.mayChange ? [] : (variables.owners[0].uid.matches('[0-1]$') ? [1, 0] : [0])
        .filter(n, variables.suits[n])
        .map(n, [variables.entry[3 + 3 * n], variables.entry[4 + 3 * n], variables.entry[5 + 3 * n], variables.offers[n][0], variables.offers[n][1]])
        .filter(s, s[0] != '' && int(s[1]) <= object.spec.?activeDeadlineSeconds.orValue(int(s[1])))
    - name: container
      expression: "object.spec.containers.map(c, c.name).indexOf(variables.askers[0].name)"
  mutations:
    # Requests were copied from limits before admission, so both must change.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.slice) == 0 || variables.container < 0 ? [] :
          (variables.askers[0].resources.?requests['nvidia.com/gpu'].hasValue() ? ['limits', 'requests'] : ['limits'])
          .filter(part, variables.slice[0][0] != 'nvidia.com/gpu')
          .map(part, '/spec/containers/' + string(variables.container) + '/resources/' + part + '/')
          .map(path, JSONPatch{op: 'move', from: path + 'nvidia.com~1gpu', path: path + jsonpatch.escapeKey(variables.slice[0][0])})
          + (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}])
          + (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + [JSONPatch{op: 'add', path: '/metadata/labels/migtune~1applied', value: variables.slice[0][2]},
          JSONPatch{op: 'add', path: '/metadata/annotations/migtune~1entry', value: variables.key},
          JSONPatch{op: 'add', path: '/metadata/annotations/migtune~1advice', value: variables.slice[0][2].startsWith('trial')
          ? 'this run is a trial of a smaller slice, and may be slower' : variables.entry[1]}]
          + (variables.slice[0][3] == '' ? [] :
          (has(object.spec.nodeSelector) ? [] : [JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {}}])
          + variables.slice[0][3].split(',').map(label, label.split('='))
          .map(label, JSONPatch{op: 'add', path: '/spec/nodeSelector/' + jsonpatch.escapeKey(label[0]), value: label[1]}))
          + (variables.slice[0][4] == '' ? [] :
          (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}])
          + variables.slice[0][4].split(',').map(taint, taint.split('='))
          .map(taint, JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': taint[0], 'value': taint[1], 'effect': taint[2]}}))
          + (variables.entry[2] == '' || variables.slice[0][3] != '' ? [] :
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
