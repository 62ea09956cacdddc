//! The Helm chart, in front of the real helm and the real API server. guides.rs and policy_kubernetes.rs run its pods.

use serde_json::{Value, json};

use crate::{
    deployment::{KUBECTL, definition, kubernetes},
    support::{Desk, Server, TOKEN, client, eventually, repository},
};

const HELM: &str = "helm --kubeconfig kc";
const INGRESS: &str =
    "ingress.enabled=true,ingress.host=migtune.example.org,ingress.controllerNamespace=edge";

fn chart() -> String {
    repository("deploy/helm/migtune")
}

fn default_values() -> Value {
    let text = std::fs::read_to_string(format!("{}/values.yaml", chart())).unwrap();
    serde_saphyr::from_str(&text).unwrap()
}

fn render(flags: &str) -> String {
    Desk::new().run(&format!("helm template migtune {} {flags}", chart()))
}

/// What a command that must fail prints as its error.
#[track_caller]
fn error_of(desk: &Desk, line: &str) -> String {
    let output = desk.program(line).output().unwrap();
    assert!(!output.status.success(), "this was accepted: {line}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn refusal(flags: &str) -> String {
    let line = format!("helm template migtune {} {flags}", chart());
    error_of(&Desk::new(), &line)
}

#[track_caller]
fn object(manifest: &str, kind: &str, name: &str) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(manifest).unwrap();
    objects
        .into_iter()
        .find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
        .unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

/// Each key of values.yaml that the chart itself names, as `--set` writes it, with its default.
fn own_keys() -> Vec<(String, Value)> {
    let mut keys = Vec::new();
    let mut sections = vec![(String::new(), default_values())];
    while let Some((prefix, section)) = sections.pop() {
        for (name, default) in section.as_object().unwrap() {
            let key = format!("{prefix}{name}");
            if default.is_object() && (prefix.is_empty() || key == "server.storage") {
                sections.push((format!("{key}."), default.clone()));
            }
            keys.push((key, default.clone()));
        }
    }
    keys
}

fn install_kinds(desk: &Desk, kinds: &[&str]) {
    let definitions: String = kinds.iter().map(|kind| definition(kind)).collect();
    desk.write(
        "kinds.yaml",
        definitions.replace("prometheuss", "prometheuses"),
    );
    desk.run(&format!("{KUBECTL} apply -f kinds.yaml"));
    desk.run(&format!(
        "{KUBECTL} wait --for condition=established -f kinds.yaml"
    ));
}

/// How many objects the manifest has. The API server must accept them all.
fn accepted(desk: &Desk, manifest: &str) -> usize {
    let apply = format!("{KUBECTL} apply --dry-run=server --validate=strict -f m.yaml");
    desk.write("m.yaml", manifest).run(&apply).lines().count()
}

#[test]
#[ignore = "needs kube-apiserver, etcd, kubectl and helm"]
fn kubernetes_accepts_the_chart() {
    let desk = Desk::new();
    let _servers = kubernetes(&desk);
    install_kinds(&desk, &["ServiceMonitor", "PrometheusRule"]);
    desk.run(&format!("helm lint --strict {}", chart()));
    let plain = render("");
    assert_eq!(accepted(&desk, &plain), 13);
    assert!(plain.contains("MigtuneGpuUnderutilized"));
    assert!(plain.contains("migtune-right-sizing"));

    let fleet = "server.replicas=2,server.postgresSecret=pg,server.tokenSecret=t,server.targets[0].workload=*,\
                 server.targets[0].max_slowdown=2,exporter.migMonitor=false,exporter.hostProcesses=false,\
                 exporter.dcgmExporter=http://x";
    let policy = "policy.enabled=true,exporter.nri=true";
    for (settings, count) in [(fleet, 11), (policy, 20), (INGRESS, 15)] {
        let manifest = render(&format!("--set {settings}"));
        assert_eq!(accepted(&desk, &manifest), count, "{settings}");
    }
}

#[test]
#[ignore = "needs helm"]
fn every_key_is_refused_if_it_is_misspelt_or_has_the_wrong_type() {
    for (key, default) in own_keys() {
        let name = key.rsplit('.').next().unwrap();
        let error = refusal(&format!("--set {key}x=false"));
        assert!(error.contains(&format!("{name}x")), "{error}");

        let flag = if default.is_string() {
            "--set"
        } else {
            "--set-string"
        };
        let error = refusal(&format!("{flag} {key}=false"));
        assert!(error.contains("schema") && error.contains(name), "{error}");
    }
}

#[test]
#[ignore = "needs helm"]
fn values_that_would_be_ignored_or_stop_the_server_are_refused() {
    for (settings, named) in [
        ("policy.enable=false", "enable"),
        ("policy.mode=off", "advise"),
        ("enabled=false", "policy.enabled"),
        ("server.prometheus=prometheus:9090", "prometheus"),
        ("server.targets[0].workload=a", "targets"),
        (
            "server.targets[0].workload=a,server.targets[0].max_time=2h",
            "max_time",
        ),
        ("server.prices.default=2 USD", "default"),
        ("server.nodeSelector.pool=true", "pool"),
        ("server.env[0].value=x", "name"),
        ("server.resources.limit.memory=1Gi", "limit"),
        ("server.tolerations[0].efect=NoSchedule", "efect"),
        ("image.repository=registry:5000/migtune:1", "repository"),
        ("ingress.enabled=true", "ingress.host"),
        ("ingress.host=*.example.org", "host"),
        ("ingress.authentication=none", "controller"),
        (
            "ingress.enabled=true,ingress.host=example.org",
            "ingress.controllerNamespace",
        ),
    ] {
        let error = refusal(&format!("--set '{settings}'"));
        assert!(error.contains(named), "{settings}: {error}");
    }
}

#[test]
fn the_schema_has_the_keys_of_a_targets_file() {
    let desk = Desk::new();
    desk.write("t.yaml", "targets: [{workload: a, unknown: 1}]");
    let runs = repository("examples/synthetic-cluster.csv");
    let output = desk
        .program(&format!("migtune recommend {runs} --targets t.yaml"))
        .output()
        .unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    let first_line = error.lines().next().unwrap();
    let (_, listed) = first_line.split_once("expected one of ").expect(&error);
    let mut known: Vec<_> = listed.split('`').skip(1).step_by(2).collect();
    known.sort_unstable();

    let text = std::fs::read_to_string(format!("{}/values.schema.json", chart())).unwrap();
    let schema: Value = serde_json::from_str(&text).unwrap();
    let properties = schema["definitions"]["target"]["properties"].as_object();
    let mut allowed: Vec<_> = properties.unwrap().keys().collect();
    allowed.sort_unstable();
    assert_eq!(allowed, known);
}

#[test]
#[ignore = "needs kube-apiserver, etcd, kubectl and helm"]
fn a_null_removes_any_default_that_the_chart_can_do_without() {
    let needed = [
        "image",
        "image.repository",
        "exporter",
        "exporter.podResourcesDir",
        "server",
        "server.storage",
        "server.storage.size",
        "policy.mode",
        "policy.schedule",
        "networkPolicy",
        "networkPolicy.enabled",
    ];
    let desk = Desk::new();
    let _servers = kubernetes(&desk);
    install_kinds(&desk, &["ServiceMonitor", "PrometheusRule"]);
    for (key, _) in own_keys() {
        let flags = format!("--set policy.enabled=true --set {key}=null");
        if needed.contains(&key.as_str()) {
            let error = refusal(&flags);
            assert!(!error.contains("nil pointer"), "{error}");
            assert!(error.contains(key.rsplit('.').next().unwrap()), "{error}");
        } else {
            let manifest = render(&flags);
            assert!(!manifest.contains("<nil>"), "{key}");
            assert!(accepted(&desk, &manifest) > 0, "{key}");
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn as_a_subchart_it_takes_globals_free_maps_and_nulls_and_refuses_a_misspelling() {
    let desk = Desk::new();
    desk.write(
        "parent/Chart.yaml",
        "apiVersion: v2\nname: parent\nversion: 1.0.0\n\
         dependencies: [{name: migtune, version: '*', condition: migtune.enabled}]",
    );
    let values = json!({"global": {"region": "east"}, "migtune": {
        "enabled": true,
        "exporter": {"nodeSelector": {"nvidia.com/gpu.deploy.client": null, "pool": "gpu", "gone": null}},
        "server": {"resources": {"limits": {"memory": null, "example.org/disk": 1}}},
    }});
    // Helm 4.2 ignores the nulls in a parent's own values.yaml, with or without a schema.
    desk.write("own.yaml", values.to_string());
    desk.run("mkdir parent/charts");
    desk.run(&format!("cp -rL {} parent/charts", chart()));

    let manifest = desk.run("helm template migtune parent -f own.yaml");
    let exporter = object(&manifest, "DaemonSet", "migtune-exporter");
    let pod = &exporter["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"], json!({"pool": "gpu"}));
    assert!(!manifest.contains("exporter-old"));
    let server = object(&manifest, "Deployment", "migtune");
    let container = &server["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        container["resources"]["limits"],
        json!({"example.org/disk": 1})
    );
    let misspelt = "helm template migtune parent --set migtune.policy.enable=false";
    assert!(error_of(&desk, misspelt).contains("schema"));
}

/// With `--reuse-values`, the templates get an earlier release's defaults in place of their own.
#[test]
#[ignore = "needs kube-apiserver, etcd, kubectl and helm"]
fn an_upgrade_works_without_the_keys_that_came_after_0_3() {
    let newer_keys = [
        ("", "ingress"),
        ("/server", "prices"),
        ("/server", "allowedHosts"),
        ("/server", "nodeSelector"),
        ("/server", "tolerations"),
        ("/server", "priorityClassName"),
        ("/policy", "validFor"),
        ("/serviceMonitor", "discoverLabels"),
        ("/prometheusRule", "discoverLabels"),
    ];
    let mut values = default_values();
    for (section, key) in newer_keys {
        let section = values.pointer_mut(section).unwrap();
        section.as_object_mut().unwrap().remove(key).unwrap();
    }
    let desk = Desk::new();
    let _servers = kubernetes(&desk);
    install_kinds(&desk, &["ServiceMonitor", "PrometheusRule"]);
    desk.write("old/values.yaml", values.to_string()).write(
        "old/Chart.yaml",
        "apiVersion: v2\nname: migtune\nversion: 0.3.0",
    );
    desk.run(&format!(
        "{HELM} install migtune old --set policy.enabled=true"
    ));
    let upgrade = |flags: &str| {
        desk.run(&format!("{HELM} upgrade migtune {} {flags}", chart()));
        desk.run(&format!("{HELM} get manifest migtune"))
    };
    assert!(upgrade("--reuse-values").contains("kind: CronJob"));
    assert!(upgrade(&format!("--reuse-values --set {INGRESS}")).contains("- --private"));
    assert!(upgrade("--reset-then-reuse-values").contains("- --private"));
}

#[test]
#[ignore = "needs helm"]
fn the_renewal_runs_where_the_server_runs() {
    let manifest = render(
        "--set policy.enabled=true,server.nodeSelector.pool=infra,server.tolerations[0].key=infra \
         --set server.priorityClassName=high",
    );
    let server = object(&manifest, "Deployment", "migtune");
    let renewal = object(&manifest, "CronJob", "migtune-policy");
    for owner in [&server, &renewal["spec"]["jobTemplate"]] {
        let pod = &owner["spec"]["template"]["spec"];
        assert_eq!(pod["nodeSelector"], json!({"pool": "infra"}));
        assert_eq!(pod["tolerations"], json!([{"key": "infra"}]));
        assert_eq!(pod["priorityClassName"], "high");
    }
}

/// Starts the server with the manifest's flags that say who may read.
fn server_guarded_as_in(desk: &Desk, manifest: &str) -> Server {
    let server = object(manifest, "Deployment", "migtune");
    let arguments = &server["spec"]["template"]["spec"]["containers"][0]["args"];
    let mut line = String::from("serve --no-sampling");
    for argument in arguments.as_array().unwrap() {
        let argument = argument.as_str().unwrap();
        if argument == "--private" || argument.starts_with("--allowed-host") {
            line += &format!(" '{argument}'");
        }
    }
    desk.serve(&line)
}

#[test]
#[ignore = "needs helm"]
fn an_ingress_shows_nothing_without_the_token_unless_the_controller_signs_users_in() {
    let desk = Desk::new();
    let status = |server: &Server, host: &str, token: &str| {
        let request = client().get(format!("{}/recommend", server.url));
        let request = request.header("Host", host).bearer_auth(token);
        request.send().unwrap().status().as_u16()
    };
    let plain = server_guarded_as_in(
        &desk,
        &render("--set server.allowedHosts={own.example.org}"),
    );
    for host in ["migtune:9480", "migtune.default.svc", "own.example.org"] {
        assert_eq!(status(&plain, host, "none"), 200, "{host}");
    }
    assert_eq!(status(&plain, "migtune.example.org", "none"), 403);
    drop(plain);

    let manifest = render(&format!("--set {INGRESS}"));
    let private = server_guarded_as_in(&desk, &manifest);
    assert_eq!(status(&private, "migtune.example.org", "none"), 401);
    assert_eq!(status(&private, "migtune.example.org", TOKEN), 200);
    drop(private);

    let signed_in = render(&format!(
        "--set {INGRESS},ingress.authentication=controller"
    ));
    let open = server_guarded_as_in(&desk, &signed_in);
    assert_eq!(status(&open, "migtune.example.org", "none"), 200);
}

#[test]
#[ignore = "needs helm"]
fn with_an_ingress_the_controller_reaches_only_the_server_and_only_the_server_is_sent_the_token() {
    let manifest = render(&format!("--set {INGRESS}"));
    let rule = &object(&manifest, "NetworkPolicy", "migtune-ingress")["spec"];
    assert_eq!(
        rule["podSelector"]["matchLabels"]["app.kubernetes.io/component"],
        "server"
    );
    assert_eq!(
        rule["ingress"][0]["from"],
        json!([{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "edge"}}}])
    );
    assert_eq!(
        object(&manifest, "Ingress", "migtune")["spec"]["tls"],
        json!([{"hosts": ["migtune.example.org"]}])
    );
    let scrapes = &object(&manifest, "ServiceMonitor", "migtune")["spec"]["endpoints"];
    assert_eq!(scrapes[0]["relabelings"][0]["action"], "keep");
    assert_eq!(
        scrapes[0]["authorization"]["credentials"]["name"],
        "migtune-token"
    );
    assert_eq!(scrapes[1]["relabelings"][0]["action"], "drop");
    assert_eq!(scrapes[1]["authorization"], Value::Null);
}

#[test]
#[ignore = "needs helm"]
fn the_network_policy_admits_the_namespace_in_prometheus_s_address() {
    for (address, expected) in [
        ("http://p.metrics:9090", json!(["own", "metrics"])),
        ("http://p.metrics.svc/prefix", json!(["own", "metrics"])),
        (
            "https://u:pw@p.metrics.svc.cluster.local.:9090",
            json!(["own", "metrics"]),
        ),
        ("http://p:9090", json!(["own"])),
        ("https://p.example.org", json!(["own"])),
        ("http://192.0.2.1:9090", json!(["own"])),
        ("http://[2001:db8::1]:9090", json!(["own"])),
    ] {
        let manifest = render(&format!(
            "-n own --set networkPolicy.namespaces=null --set-string 'server.prometheus={address}'"
        ));
        let source = &object(&manifest, "NetworkPolicy", "migtune")["spec"]["ingress"][0]["from"];
        let admitted = &source[0]["namespaceSelector"]["matchExpressions"][0]["values"];
        assert_eq!(*admitted, expected, "{address}");
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd, kubectl and helm"]
fn it_installs_without_the_prometheus_operator_and_takes_the_labels_that_one_selects() {
    let desk = Desk::new();
    let _servers = kubernetes(&desk);
    let install = format!("{HELM} upgrade --install migtune {}", chart());
    let notes = desk.run(&install);
    assert!(notes.contains("nothing scrapes migtune yet"), "{notes}");
    assert!(notes.contains("no alert is installed"), "{notes}");

    install_kinds(&desk, &["ServiceMonitor", "PrometheusRule", "Prometheus"]);
    let notes = desk.run(&install);
    assert!(notes.contains("set serviceMonitor.labels"), "{notes}");

    let prometheus = json!({
        "apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "p"},
        "spec": {"serviceMonitorSelector": {"matchLabels": {"release": "stack"}},
                 "ruleSelector": {"matchLabels": {"release": "stack", "role": "alerts"}}},
    });
    desk.write("p.json", prometheus.to_string());
    desk.run(&format!("{KUBECTL} create namespace monitoring"));
    desk.run(&format!("{KUBECTL} -n monitoring create -f p.json"));
    let notes = desk.run(&format!("{install} --set prometheusRule.labels.role=own"));
    assert!(!notes.contains("set serviceMonitor.labels"), "{notes}");
    let labelled = |labels: &str| {
        desk.run(&format!(
            "{KUBECTL} get servicemonitors,prometheusrules -l {labels} -o jsonpath={{.items[*].kind}}"
        ))
    };
    assert_eq!(labelled("release=stack"), "ServiceMonitor PrometheusRule");
    assert_eq!(labelled("role=own"), "PrometheusRule");
}

#[test]
#[ignore = "needs kube-apiserver, kube-controller-manager, etcd, kubectl and helm"]
fn a_gpu_node_has_one_exporter_under_any_gpu_operator_and_none_while_it_is_repartitioned() {
    let desk = Desk::new();
    let _servers = kubernetes(&desk);
    let _controllers = Server::spawn(
        desk.program(
            "kube-controller-manager --kubeconfig kc --leader-elect=false --secure-port=0 \
             --controllers=daemonset,serviceaccount",
        ),
        String::new(),
    );
    let client_label = "nvidia.com/gpu.deploy.client";
    let dcgm_label = "nvidia.com/gpu.deploy.dcgm-exporter";
    let paused = "paused-for-mig-change";
    for (name, labels) in [
        ("new", json!({client_label: "true", dcgm_label: "true"})),
        ("old", json!({dcgm_label: "true"})),
        (
            "new-paused",
            json!({client_label: paused, dcgm_label: "true"}),
        ),
        ("old-paused", json!({dcgm_label: paused})),
        ("cpu", json!({})),
    ] {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
        desk.write("node.json", node.to_string())
            .run(&format!("{KUBECTL} create -f node.json"));
    }
    desk.run(&format!(
        "{KUBECTL} taint nodes --all node.kubernetes.io/not-ready-"
    ));
    desk.run(&format!(
        "{HELM} install migtune {} --set exporter.runtimeClassName=",
        chart()
    ));
    let pods = |path: &str| desk.run(&format!("{KUBECTL} get pods -o jsonpath={path}"));
    eventually("both DaemonSets to be reconciled", || {
        let desired = desk.run(&format!(
            "{KUBECTL} get daemonsets -o jsonpath={{..desiredNumberScheduled}}"
        ));
        (desired == "1 1").then_some(())
    });
    // With no scheduler, a pod's node is only in the affinity that its DaemonSet gives it.
    let nodes = pods("{..matchFields[0].values[0]}");
    assert!(nodes == "new old" || nodes == "old new", "{nodes}");
    // The Operator waits only for the pods that name its label here.
    assert!(pods("{..nodeSelector}").contains(client_label));
}

#[test]
#[ignore = "needs helm"]
fn a_token_that_is_drawn_anew_restarts_the_server() {
    let pod = |flags: &str| object(&render(flags), "Deployment", "migtune")["spec"].take();
    assert_ne!(pod(""), pod(""));
    let own_token = "--set server.tokenSecret=own";
    assert_eq!(pod(own_token), pod(own_token));
}

#[test]
#[ignore = "needs helm"]
fn rewriting_one_line_sets_the_repository_of_every_image() {
    let desk = Desk::new();
    desk.run(&format!("cp -rL {} copy", chart()));
    let line = "\n  repository: migtune\n";
    let values = desk.read("copy/values.yaml");
    assert_eq!(values.matches(line).count(), 1);
    desk.write(
        "copy/values.yaml",
        values.replace(line, "\n  repository: example.org/migtune\n"),
    );
    let manifest = desk.run("helm template migtune copy --set policy.enabled=true");
    assert_eq!(manifest.matches(" image: \"").count(), 4);
    assert_eq!(manifest.matches("image: \"example.org/migtune:").count(), 4);
}

#[test]
#[ignore = "needs helm"]
fn nri_mode_swaps_the_runtime_class_for_an_annotation() {
    for nri in [false, true] {
        let pods = render(&format!("--set exporter.nri={nri}"));
        let grant = r#""nvidia.cdi.k8s.io/container.exporter":"management.nvidia.com/gpu=all""#;
        assert_eq!(pods.contains(grant), nri);
        assert_eq!(pods.contains("runtimeClassName: \"nvidia\""), !nri);
    }
}

#[test]
#[ignore = "needs helm"]
fn by_default_the_chart_keeps_all_runs_makes_a_token_and_sees_new_slices() {
    let plain = render("");
    assert!(!plain.contains("MIGTUNE_RETENTION"));
    assert!(render("--set server.retention=90d").contains("MIGTUNE_RETENTION"));
    assert!(plain.contains("kind: Secret"));
    assert!(plain.contains("secretName: \"migtune-token\""));
    assert!(!render("--set server.tokenSecret=own").contains("kind: Secret"));
    for sign in ["privileged: true", "path: /dev/nvidia-caps"] {
        assert!(plain.contains(sign), "{sign}");
        assert!(
            !render("--set exporter.migMonitor=false").contains(sign),
            "{sign}"
        );
    }
}
