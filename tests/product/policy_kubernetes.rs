//! The admission policies in a real kube-apiserver, with its controllers. No node runs the pods.

use serde_json::{Value, json};

use crate::{
    deployment::{KUBECTL, kubernetes},
    policy::{NODES, desk, light},
    sources::column,
    support::{BINARY, Desk, Server, eventually, prometheus::backfilled, repository},
};

const SLICE: &str = "nvidia.com/mig-1g.10gb";
const WHOLE: &str = "nvidia.com/gpu";

fn template(restart: &str) -> Value {
    let container = json!({"name": "main", "image": "x", "resources": {"limits": {WHOLE: 1}}});
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"restartPolicy": restart, "containers": [{"name": "side", "image": "x"}, container]}})
}

fn job(name: &str, template: Value) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": template}})
}

/// Returns what the submitter is told.
fn create(desk: &Desk, namespace: &str, object: &Value) -> String {
    desk.write("object.json", object.to_string()).run(&format!(
        "sh -c '{KUBECTL} -n {namespace} create -f object.json 2>&1'"
    ))
}

/// The pod that a controller makes.
fn pod_of(desk: &Desk, namespace: &str, owner: &str) -> Value {
    eventually(owner, || {
        let pods: Value =
            serde_json::from_str(&desk.run(&format!("{KUBECTL} -n {namespace} get pods -o json")))
                .unwrap();
        pods["items"]
            .as_array()?
            .iter()
            .find(|pod| pod["metadata"]["name"].as_str().unwrap().starts_with(owner))
            .cloned()
    })
}

/// The resource that a pod asks for. Its requests must match its limits.
fn resource_of(pod: &Value) -> String {
    let resources = &pod["spec"]["containers"][1]["resources"];
    assert_eq!(resources["limits"], resources["requests"]);
    resources["limits"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

fn cluster() -> (Desk, Vec<Server>) {
    let runs = [
        light("ml/etl", "batch"),
        light("ml/fit", "batch"),
        light("ml/web", "service"),
        light("other/fit", "batch"),
    ];
    let desk = desk(&runs.concat().replace("A100-40GB", "A100-80GB"));
    let node = |name, gpu| {
        format!("{{name: {name}, gpu: {gpu}, gpus: [{{instances: [1g.10gb, 1g.10gb, 1g.10gb]}}]}}")
    };
    desk.write(
        "nodes.yaml",
        format!(
            "nodes: [{}, {}]",
            node("a", "A100-80GB"),
            node("h", "H100-SXM-80GB")
        ),
    );
    let mut servers = Vec::from(kubernetes(&desk));
    let controllers = "kube-controller-manager --kubeconfig kc --leader-elect=false --secure-port=0 \
        --controllers=deployment,replicaset,job,serviceaccount";
    servers.insert(0, Server::spawn(desk.program(controllers), String::new()));
    for namespace in ["migtune", "ml", "other"] {
        desk.run(&format!("{KUBECTL} create namespace {namespace}"));
    }
    desk.run(&format!(
        "{KUBECTL} label namespace ml migtune/policy=enabled"
    ));
    (desk, servers)
}

/// Waits until a pod of a Job called `fit` would, or would not, be rewritten.
fn await_policy(desk: &Desk, is_in_force: bool) {
    let mut pod = template("Never");
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "fit", "uid": "f", "controller": true});
    pod["apiVersion"] = json!("v1");
    pod["kind"] = json!("Pod");
    pod["metadata"] = json!({"name": "p", "ownerReferences": [owner]});
    desk.write("probe.json", pod.to_string());
    eventually("the policy", || {
        let made = desk
            .program(&format!(
                "{KUBECTL} -n ml create --dry-run=server -o json -f probe.json"
            ))
            .output()
            .unwrap();
        if !made.status.success() {
            return None;
        }
        let is_rewritten = String::from_utf8_lossy(&made.stdout).contains(SLICE);
        (is_rewritten == is_in_force).then_some(())
    });
}

#[test]
#[ignore = "needs kube-apiserver, kube-controller-manager, etcd and kubectl"]
fn pods_are_rewritten_only_where_that_is_wanted_and_safe_and_none_is_refused() {
    let (desk, _servers) = cluster();
    desk.write(
        "policy.yaml",
        desk.ok("policy runs.csv --for kubernetes --mode apply --nodes nodes.yaml"),
    );
    desk.run(&format!("{KUBECTL} apply --server-side -f policy.yaml"));
    await_policy(&desk, true);

    let said = create(&desk, "ml", &job("fit", template("Never")));
    assert!(said.contains("Warning"), "{said}");
    assert!(said.contains(SLICE), "{said}");
    let pod = pod_of(&desk, "ml", "fit-");
    assert_eq!(resource_of(&pod), SLICE);
    assert_eq!(
        pod["metadata"]["labels"]["migtune/applied"],
        "apply_A100-80GB_1g.10gb"
    );
    assert!(
        pod["spec"]["affinity"]
            .to_string()
            .contains("NVIDIA-A100-SXM4-80GB"),
        "{pod}"
    );

    let mut opted_in = template("Always");
    opted_in["metadata"]["labels"]["migtune/policy"] = json!("apply");
    let mut opted_in_job = opted_in.clone();
    opted_in_job["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": opted_in});
    create(
        &desk,
        "ml",
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}),
    );
    let spec =
        json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template("Never")}}});
    create(
        &desk,
        "ml",
        &json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "etl"}, "spec": spec}),
    );
    desk.run(&format!(
        "{KUBECTL} -n ml create job etl-29456789 --from=cronjob/etl"
    ));
    assert_eq!(
        ["web-", "etl-"].map(|owner| resource_of(&pod_of(&desk, "ml", owner))),
        [SLICE; 2]
    );

    let left_alone = [
        ("/metadata/labels", json!({"migtune/policy": "off"})),
        ("/metadata/labels", json!({"migtune/policy": "false"})),
        (
            "/spec",
            json!({"restartPolicy": "Never", "schedulerName": "volcano", "containers": template("")["spec"]["containers"]}),
        ),
        ("/metadata/labels", json!({"kueue.x-k8s.io/podset": "main"})),
        ("/spec/containers/1/image", json!("vllm/vllm-openai")),
        (
            "/spec/containers/1/resources/limits/nvidia.com~1gpu",
            json!(2),
        ),
        (
            "/spec/containers/0",
            json!({"name": "side", "image": "x", "resources": {"limits": {WHOLE: 1}}}),
        ),
        (
            "/spec",
            json!({"restartPolicy": "Never", "activeDeadlineSeconds": 60, "containers": template("")["spec"]["containers"]}),
        ),
        (
            "/spec",
            json!({"restartPolicy": "Never", "nodeSelector": {"pool": "x"}, "containers": template("")["spec"]["containers"]}),
        ),
    ];
    for (number, (path, value)) in (100_000..).zip(left_alone) {
        let mut template = template("Never");
        let name = format!("fit-{number}");
        *template.pointer_mut(path).unwrap() = value;
        create(&desk, "ml", &job(&name, template));
        assert_eq!(resource_of(&pod_of(&desk, "ml", &name)), WHOLE, "{path}");
    }
    // A parameter is no generated suffix, a Job is not the Deployment of its name, and a queue has charged the Job as it is.
    let mut queued = job("fit-300000", template("Never"));
    queued["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "q"});
    for unlike in [
        job("fit-bs256", template("Never")),
        job("web-400000", opted_in_job),
        queued,
    ] {
        create(&desk, "ml", &unlike);
        assert_eq!(
            resource_of(&pod_of(
                &desk,
                "ml",
                unlike["metadata"]["name"].as_str().unwrap()
            )),
            WHOLE,
            "{unlike}"
        );
    }
    let mut on_linux = template("Never");
    on_linux["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "linux"});
    create(&desk, "ml", &job("fit-500000", on_linux));
    assert_eq!(resource_of(&pod_of(&desk, "ml", "fit-500000")), SLICE);

    create(&desk, "other", &job("fit", template("Never")));
    assert_eq!(resource_of(&pod_of(&desk, "other", "fit")), WHOLE);

    desk.run(&format!(
        "{KUBECTL} -n migtune delete configmap migtune-policy"
    ));
    await_policy(&desk, false);
    create(&desk, "ml", &job("fit-200000", template("Never")));
    assert_eq!(resource_of(&pod_of(&desk, "ml", "fit-200000")), WHOLE);
    let events = desk.run(&format!("{KUBECTL} get events -A"));
    assert!(events.contains("SuccessfulCreate"), "{events}");
    assert!(!events.contains("forbidden: policy"), "{events}");
}

#[test]
#[ignore = "needs kube-apiserver, kube-controller-manager, etcd and kubectl"]
fn applying_the_policy_again_renews_the_advice() {
    let (desk, _servers) = cluster();
    let policy = "policy runs.csv --for kubernetes --mode apply --nodes nodes.yaml";
    let whole = desk.ok(&format!("{policy} --workload ml/etl"));
    let apply = whole
        .lines()
        .next()
        .unwrap()
        .replace("# kubectl", KUBECTL)
        .replace("THIS_FILE", "policy.yaml");
    desk.write("policy.yaml", &whole).run(&apply);
    desk.write("policy.yaml", desk.ok(policy)).run(&apply);
    await_policy(&desk, true);
    desk.write("policy.yaml", desk.ok(&policy.replace("apply", "advise")))
        .run(&apply);
    await_policy(&desk, false);
}

#[test]
#[ignore = "needs kube-apiserver, kube-controller-manager, etcd and kubectl"]
fn a_pods_image_deadline_parallelism_and_own_target_decide_until_the_advice_expires() {
    const HALF: &str = "nvidia.com/mig-3g.40gb";
    let (desk, _servers) = cluster();
    let mut runs = String::from(
        "workload,gpu,profile,duration_s,sm_active,memory_used_mib,kind,images,started_at\n",
    );
    for day in 1..=3 {
        runs += &format!("ml/fit,A100-80GB,full,3600,0.005,900,batch,x,2026-03-0{day}\n");
        runs += &format!("ml/busy,A100-80GB,full,3600,0.4,900,batch,x,2026-03-0{day}\n");
    }
    desk.write("runs.csv", runs).write(
        "nodes.yaml",
        "nodes: [{name: a, gpu: A100-80GB, cpus: 8, gpus: [{instances: [1g.10gb, 1g.10gb, 1g.10gb, 3g.40gb]}, {}]}]",
    );
    let install = |flags: &str| {
        let policy = desk.ok(&format!(
            "policy runs.csv --for kubernetes --mode apply --nodes nodes.yaml {flags}"
        ));
        desk.write("policy.yaml", policy)
            .run(&format!("{KUBECTL} apply --server-side -f policy.yaml"));
    };
    install("");
    await_policy(&desk, true);

    let target =
        |text: &str| json!({"template": {"metadata": {"annotations": {"migtune/target": text}}}});
    let mut new_image = template("Never");
    new_image["spec"]["containers"][1]["image"] = json!("x:2");
    let mut in_variable = template("Never");
    in_variable["spec"]["containers"][1]["env"] =
        json!([{"name": "MIGTUNE_TARGET", "value": "50min"}]);
    let with_sidecar = |limits: Value| {
        let mut pod = template("Never");
        pod["spec"]["containers"][0]["resources"] = json!({"limits": limits});
        json!({"template": pod})
    };
    let cases = [
        (
            "fit",
            with_sidecar(json!({"cpu": "500m"})),
            SLICE,
            "Its pods will ask for",
        ),
        (
            "fit",
            with_sidecar(json!({"cpu": 32})),
            WHOLE,
            "more CPUs or memory",
        ),
        (
            "fit",
            with_sidecar(json!({"rdma/ib": 1})),
            WHOLE,
            "other devices",
        ),
        ("fit", json!({}), SLICE, "Its pods will ask for"),
        (
            "fit",
            json!({"template": new_image}),
            WHOLE,
            "not yet run this image",
        ),
        (
            "fit",
            json!({"activeDeadlineSeconds": 3700}),
            WHOLE,
            "could miss its deadline",
        ),
        (
            "fit",
            json!({"activeDeadlineSeconds": 9000}),
            SLICE,
            "Its pods will ask for",
        ),
        (
            "fit",
            json!({"activeDeadlineSeconds": 9000, "completions": 3}),
            WHOLE,
            "could miss its deadline",
        ),
        ("fit", json!({"parallelism": 4}), WHOLE, "more pods at once"),
        (
            "fit",
            json!({"parallelism": 4, "completions": 3}),
            SLICE,
            "Its pods will ask for",
        ),
        (
            "fit",
            json!({"template": in_variable}),
            WHOLE,
            "no open slice",
        ),
        ("fit", target("soon"), WHOLE, "cannot be read"),
        ("busy", target("1d"), SLICE, "should take about 3h13m"),
        ("busy", target("2h 30m"), HALF, "on a 3g.40gb slice"),
        ("busy", target("2:30:00"), HALF, "on a 3g.40gb slice"),
        ("busy", target("3600"), WHOLE, "no open slice"),
    ];
    for (number, (workload, change, resource, told)) in (100_000..).zip(cases) {
        let name = format!("{workload}-{number}");
        let mut object = job(&name, template("Never"));
        merge(&mut object["spec"], &change);
        let said = create(&desk, "ml", &object);
        assert!(said.contains(told), "{change}: {said}");
        assert_eq!(
            resource_of(&pod_of(&desk, "ml", &name)),
            resource,
            "{change}"
        );
    }

    install("--valid-for 1s");
    await_policy(&desk, false);
    let said = create(&desk, "ml", &job("fit-200000", template("Never")));
    assert!(!said.contains("migtune"), "{said}");
    assert_eq!(resource_of(&pod_of(&desk, "ml", "fit-200000")), WHOLE);
    install("");
    await_policy(&desk, true);
}

/// Puts each value of `change` into `object`, at any depth.
fn merge(object: &mut Value, change: &Value) {
    let Some(fields) = change.as_object() else {
        *object = change.clone();
        return;
    };
    for (key, value) in fields {
        merge(&mut object[key], value);
    }
}

/// The policy for `ml/fit`, whose one pod has these series of kube-state-metrics beside its GPU's.
fn policy_beside(series: &[&str], nodes: &str) -> Value {
    let start = 1_772_600_000;
    let mut lines = String::new();
    for name in series {
        for minute in 0..40 {
            let value = if name.starts_with("kube_pod_created") {
                start
            } else {
                1
            };
            let labels = r#"exported_namespace="ml",exported_pod="fit-x7k2p",namespace="monitoring",pod="ksm""#;
            lines += &format!("{name}{labels}}} {value} {}\n", start + 60 * minute);
        }
    }
    let gpu = r#"UUID="GPU-1",gpu="0",modelName="NVIDIA A100-SXM4-40GB",Hostname="a",namespace="ml",pod="other-x7k2p""#;
    for minute in 0..40 {
        lines += &format!("DCGM_FI_DEV_GPU_UTIL{{{gpu}}} 90 {}\n", start + 60 * minute);
    }
    let desk = desk(&light("ml/fit", "batch"));
    let prometheus = backfilled(desk.write("nodes.yaml", nodes), &[lines + "# EOF\n"], "");
    desk.json(&format!(
        "policy runs.csv --prometheus {} --since 2026-03-01 --until 2026-03-05 --for kubernetes --mode apply --nodes nodes.yaml",
        prometheus.url
    ))
}

#[test]
#[ignore = "needs Prometheus"]
fn nothing_is_rewritten_unless_a_stuck_pod_would_show() {
    const CREATED: &str = "kube_pod_created{";
    const ASKS: &str = r#"kube_pod_container_resource_limits{resource="nvidia_com_mig_1g_5gb","#;
    const STUCK: &str = "kube_pod_status_unschedulable{";
    const LABELLED: &str = r#"kube_pod_labels{label_migtune_applied="none","#;
    const SINGLE: &str = r#"{"kind": "Node", "status": {"allocatable": {"nvidia.com/gpu": "7"}}, "metadata": {"name": "n",
        "labels": {"nvidia.com/mig.strategy": "single", "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb"}}}"#;
    for (series, nodes, mode, why) in [
        (&[][..], NODES, "advise", "would not be seen"),
        (&[CREATED, ASKS], NODES, "apply", ""),
        (
            &[CREATED, ASKS, STUCK],
            NODES,
            "advise",
            "was stuck on a slice",
        ),
        (&[CREATED, ASKS, STUCK, LABELLED], NODES, "apply", ""),
        (&[CREATED, ASKS], SINGLE, "advise", "pods=[migtune/applied]"),
        (&[CREATED, ASKS, LABELLED], SINGLE, "apply", ""),
    ] {
        let policy = policy_beside(series, nodes);
        let entry = &policy["entries"][0];
        assert_eq!(entry["mode"], mode, "{series:?}: {policy}");
        assert!(entry["why"].as_str().unwrap_or("").contains(why), "{entry}");
        assert!(!policy.to_string().contains("unknown"), "{policy}");
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn a_marked_pod_that_stays_unschedulable_or_in_a_crash_loop_withdraws_its_workload() {
    withdraws("kube_pod_status_unschedulable{");
    withdraws(r#"kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff","#);
}

fn withdraws(stuck: &str) {
    let pod = r#"namespace="ml",pod="fit-x7k2p""#;
    let start = 1_772_600_000;
    let series = [
        (format!("kube_pod_created{{{pod}}}"), start),
        (format!("{stuck}{pod}}}"), 1),
        (
            format!(r#"kube_pod_labels{{{pod},label_migtune_applied="apply_A100-40GB_1g.5gb"}}"#),
            1,
        ),
    ];
    let lines = series.iter().flat_map(|(name, value)| {
        (0..30).map(move |minute| format!("{name} {value} {}\n", start + 60 * minute))
    });
    let desk = desk(&light("ml/fit", "batch"));
    let prometheus = backfilled(&desk, &[lines.collect::<String>() + "# EOF\n"], "");
    let source = format!(
        "runs.csv --prometheus {} --since 2026-03-01 --until 2026-03-06",
        prometheus.url
    );
    let policy = desk.json(&format!(
        "policy {source} --for kubernetes --mode apply --nodes nodes.yaml"
    ));
    assert_eq!(policy["entries"], json!([]));
    assert_eq!(policy["left_out"][0]["workload"], "ml/fit", "{policy}");
    desk.ok(&format!("import {source} --history h.db"));
    let runs = desk.runs("h.db");
    assert_eq!(column(&runs, "policy"), ["", "", "", "never-started"]);
}

#[test]
#[ignore = "needs root, cgroup v1, containerd, runc, the CNI plugins, busybox, a whole Kubernetes and helm"]
fn on_a_real_kubelet_the_chart_applies_backs_off_is_turned_off_and_is_removed() {
    let [cluster, steps] = ["kubelet", "chart_policy"]
        .map(|name| repository(&format!("tests/product/support/{name}.sh")));
    let chart = repository("deploy/helm/migtune");
    let path = std::env::var("PATH").unwrap();
    let settings = format!(
        "CHART={chart} 'PATH={}:{path}'",
        BINARY.trim_end_matches("migtune")
    );
    let expected = [
        "Succeeded on apply_A100-80GB_1g.10gb",
        "turned off, and in force: false",
        "made again, and in force: true",
        "Failed on apply_A100-80GB_1g.10gb",
        "the crashing pod stays until its withdrawal is in force: apply_A100-80GB_1g.10gb",
        "Succeeded on a whole GPU",
        r#"its successor has {"nvidia.com/gpu":"1"}"#,
        "without the server, nothing is applied",
        "left after uninstalling: 0",
    ];
    let printed = Desk::new().run(&format!("env {settings} bash {cluster} {BINARY} {steps}"));
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}
