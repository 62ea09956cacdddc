# Generated from src/schedulers/kubernetes by `UPDATE_GOLDEN=1 cargo test`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: migtune-advice}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: migtune.x-k8s.io/v1, kind: Advice}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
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
