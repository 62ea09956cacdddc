    # The workload's name, as the recorder will give it: that of the owner, less what was generated.
    - name: owners
      expression: >-
        object.kind != 'Pod' ? [] : object.metadata.?ownerReferences.orValue([]).filter(o,
        o.?controller.orValue(false) && o.apiVersion in ['apps/v1', 'batch/v1'])
    - name: kind
      expression: "size(variables.owners) == 1 ? variables.owners[0].kind : object.kind"
    - name: name0
      expression: "size(variables.owners) == 1 ? variables.owners[0].name : object.metadata.?name.orValue('')"
    - name: name1
      expression: >-
        variables.name0.substring(0, size(variables.name0) - size(variables.name0.find(
        variables.kind == 'ReplicaSet' ? '@REPLICA_SET@' : variables.kind == 'Job' ? '@JOB@' : '^$')))
    - name: name2
      expression: "variables.name1.substring(0, size(variables.name1) - size(variables.name1.find('@STAMP@')))"
    - name: key
      expression: >-
        request.namespace + '_' + variables.name2.substring(0, size(variables.name2) - size(variables.name2.find('@STAMP@')))
    # Mode, message, products, and for the slice and then the trial: resource, seconds needed, mark.
    - name: entry
      expression: >-
        variables.kind in ['ReplicaSet', 'StatefulSet', 'Job', 'Deployment', 'CronJob'] && variables.key in params.?data.orValue({})
        ? params.data[variables.key].split('|') : []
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
        && !variables.tags.exists(t, 'migtune/policy' in t && t['migtune/policy'] == 'off')
    # Kueue has charged the pod as it is, a group's pods may work together, and a selector may rule the slices' nodes out.
    - name: mayChange
      expression: >-
        variables.isAdvised && (variables.entry[0] == 'apply' || variables.entry[0] == 'opt-in'
        && variables.tags.exists(t, 'migtune/policy' in t && t['migtune/policy'] == 'apply'))
        && !variables.tags.exists(t, t.exists(name, name.matches(
        '^(kueue.x-k8s.io|jobset.sigs.k8s.io|leaderworkerset.sigs.k8s.io|scheduling.k8s.io|scheduling.x-k8s.io)/')))
        && !variables.askers[0].?image.orValue('').matches('vllm|sglang')
        && !has(variables.pod.spec.nodeName) && !has(variables.pod.spec.nodeSelector)
        && !variables.pod.spec.?affinity.?nodeAffinity.hasValue()
