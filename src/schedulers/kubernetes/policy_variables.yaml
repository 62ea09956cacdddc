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
        variables.name0.find(variables.kind == 'ReplicaSet' ? '@REPLICA_SET@' : variables.kind == 'Job' ? '@JOB@' : '^$')
    # The end of a Job's name may be a parameter, such as -bs256.
    - name: isGeneratedJob
      expression: "variables.kind == 'Job' && variables.generated != '' && !variables.generated.matches('^-[a-z]+[0-9]{2,}[a-z]?$')"
    - name: name1
      expression: >-
        variables.kind == 'Job' && !variables.isGeneratedJob ? variables.name0
        : variables.name0.substring(0, size(variables.name0) - size(variables.generated))
    - name: name2
      expression: "variables.name1.substring(0, size(variables.name1) - size(variables.name1.find('@STAMP@')))"
    - name: key
      expression: >-
        request.namespace + '_' + variables.name2.substring(0, size(variables.name2) - size(variables.name2.find('@STAMP@')))
    - name: data
      expression: "params.?data.orValue({})"
    # The newest entry of managedFields has the API server's clock.
    - name: isFresh
      expression: >-
        'expires' in variables.data && size(object.metadata.?managedFields.orValue([])) > 0
        && object.metadata.managedFields.all(entry, has(entry.time) && timestamp(entry.time) <= timestamp(variables.data['expires']))
    - name: fields
      expression: "variables.key in variables.data ? variables.data[variables.key].split('|') : []"
    - name: entry
      expression: >-
        size(variables.fields) != 8 ? {'owners': ''} : {'mode': variables.fields[0], 'message': variables.fields[1],
        'owners': variables.fields[2], 'images': variables.fields[3], 'usual': variables.fields[4], 'trial': variables.fields[5],
        'choices': variables.fields[6], 'why': variables.fields[7]}
    - name: isItsOwner
      expression: >-
        variables.kind in ['ReplicaSet', 'StatefulSet', 'Deployment'] ? variables.entry.owners == 'service'
        : variables.kind in ['Job', 'CronJob']
        && (variables.entry.owners == 'generated' || variables.entry.owners == 'job' && !variables.isGeneratedJob)
    - name: pod
      expression: >-
        object.kind == 'Pod' ? object : object.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template
    - name: tags
      expression: "[variables.pod.?metadata.?labels.orValue({}), variables.pod.?metadata.?annotations.orValue({})]"
    - name: containers
      expression: "variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])"
    # The CPUs and the bytes of all containers together, which is no less than the pod needs. A limit stands in for a request.
    - name: podSize
      expression: >-
        ['cpu', 'memory'].map(name, variables.containers.map(c, quantity(string(
        c.?resources.?requests[name].orValue(c.?resources.?limits[name].orValue('0')))).asApproximateFloat()).sum())
    - name: askers
      expression: >-
        variables.containers.filter(c,
        c.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/')))
    - name: isAdvised
      expression: >-
        variables.isItsOwner && variables.isFresh && size(variables.askers) == 1
        && variables.askers[0].resources.limits.all(name, name == 'nvidia.com/gpu' || !name.startsWith('nvidia.com/'))
        && string(variables.askers[0].resources.limits['nvidia.com/gpu']) == '1'
        && !variables.askers[0].?env.orValue([]).exists(e, e.name == 'MIGTUNE_WORKLOAD')
        && !variables.tags.exists(t, 'migtune/policy' in t && t['migtune/policy'] != 'apply')
    # The pod's own target: a list with its text, or an empty list.
    - name: targets
      expression: >-
        variables.tags.filter(t, 'migtune/target' in t).map(t, string(t['migtune/target']))
        + variables.askers[0].?env.orValue([]).filter(e, e.name == 'MIGTUNE_TARGET').map(e, string(e.?value.orValue('')))
    - name: hasTarget
      expression: "size(variables.targets) > 0"
    - name: targetText
      expression: "variables.hasTarget ? variables.targets[0].lowerAscii().replace(' ', '') : ''"
    # It is 0 for a target that cannot be read.
    - name: targetSeconds
      expression: >-
        variables.targetText.matches('^[0-9]{1,9}$') ? double(variables.targetText)
        : variables.targetText.matches('^[0-9]{1,5}:[0-5][0-9]:[0-5][0-9]$')
        ? [variables.targetText.split(':')].map(t, double(t[0]) * 3600.0 + double(t[1]) * 60.0 + double(t[2]))[0]
        : variables.targetText.matches('^([0-9]{1,9}([.][0-9]{1,9})?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)){1,4}$')
        ? variables.targetText.findAll('[0-9.]+[dhms]').map(t,
        double(t.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[t.find('[dhms]')]).sum()
        : 0.0
@JOB_LIMITS@
    # A pod cannot see its Job, so the policy migtune-job-limits has left these two figures on the Job's template.
    - name: parallelism
      expression: "[variables.jobParallelism, int(variables.tags[1][?'migtune/parallelism'].orValue('1'))].max()"
    - name: secondsAllowed
      expression: >-
        [variables.jobSeconds, int(variables.tags[1][?'migtune/seconds-for-each-pod'].orValue('999999999999')),
        int(variables.pod.spec.?activeDeadlineSeconds.orValue(999999999999))].min()
    # The last digit of its owner's random UID draws a pod for a trial.
    - name: isDrawn
      expression: "size(variables.owners) == 1 && variables.owners[0].uid.matches('@DRAWN@')"
    # The slices that the pod might get, best first. A size of 0 is not known.
    - name: slices
      expression: >-
        (variables.hasTarget ? variables.entry.choices.split(';').map(text, [text, 'apply'])
        : (variables.isDrawn ? [[variables.entry.trial, 'trial']] : []) + [[variables.entry.usual, 'apply']])
        .filter(pair, pair[0] != '').map(pair, pair[0].split(',') + [pair[1]]).map(s, s + variables.data[s[0]].split('|'))
        .map(s, {'bound': s[1], 'expected': s[2], 'instances': s[3], 'resource': s[5], 'mark': s[4] + s[6], 'profile': s[7],
        'selector': s[8], 'products': s[9], 'taints': s[10], 'labels': s[11], 'millicores': s[12], 'mib': s[13]})
        .filter(s, !variables.hasTarget || s.bound != '0' && double(s.bound) <= variables.targetSeconds)
    # For each of those, why the pod cannot take it, or ''. Under the single strategy, a slice's product extends its GPU's.
    - name: obstacles
      expression: >-
        variables.slices.map(s,
        int(s.bound) > variables.secondsAllowed ? 'it could miss its deadline there'
        : variables.parallelism > int(s.instances) ? 'it runs more pods at once than there are such slices'
        : !variables.pod.spec.?nodeSelector.orValue({}).all(key, [key + '=' + variables.pod.spec.nodeSelector[key]]
        .all(label, label in s.labels.split(',') || s.selector.startsWith(label + '-MIG-'))) ? 'it selects other nodes'
        : s.millicores != '0' && variables.podSize[0] * 1000.0 > double(s.millicores)
        || s.mib != '0' && variables.podSize[1] > double(s.mib) * 1048576.0 ? 'it asks for more CPUs or memory than those nodes have'
        : size(variables.pod.spec.?resourceClaims.orValue([])) > 0 || variables.containers.exists(c,
        c.?resources.?limits.orValue({}).exists(name, name.matches('/|^hugepages-') && name != 'nvidia.com/gpu'))
        ? 'it asks for other devices, which those nodes may lack' : '')
    - name: openSlices
      expression: "variables.slices.filter(s, variables.obstacles[variables.slices.map(each, each.mark).indexOf(s.mark)] == '')"
    - name: message
      expression: >-
        size(variables.slices) == 0 ? '' : (variables.openSlices + variables.slices).map(s,
        s.mark.startsWith('trial') ? 'this run is a trial of a smaller slice, and may be slower'
        : variables.hasTarget ? 'this job should take about ' + s.expected + ' on a ' + s.profile + ' slice, within its target'
        : variables.entry.message)[0]
    - name: isApplied
      expression: >-
        variables.entry.mode == 'apply'
        || variables.entry.mode == 'opt-in' && variables.tags.exists(t, 'migtune/policy' in t && t['migtune/policy'] == 'apply')
    # Why no slice may be forced on the pod, or ''. Kueue has charged it as it is, and a group's pods may work together.
    - name: whyOnlyAdvised
      expression: >-
        variables.entry.images != '*' && !(variables.askers[0].?image.orValue('?') in variables.entry.images.split(','))
        ? 'its workload has not yet run this image'
        : variables.tags.exists(t, t.exists(name, name.matches(
        '^migtune/queued$|^(kueue.x-k8s.io|jobset.sigs.k8s.io|leaderworkerset.sigs.k8s.io|scheduling.k8s.io|scheduling.x-k8s.io)/')))
        ? 'it belongs to a queue or a group'
        : variables.askers[0].?image.orValue('').matches('vllm|sglang') ? 'an LLM server needs other flags on a slice'
        : has(variables.pod.spec.nodeName) || variables.pod.spec.?affinity.?nodeAffinity.hasValue()
        || variables.pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
        ? 'it chooses its own node or scheduler' : ''
    - name: mayChange
      expression: "variables.isAdvised && variables.isApplied && variables.whyOnlyAdvised == '' && size(variables.openSlices) > 0"
