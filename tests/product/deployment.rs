//! What migtune ships or prints, in front of the real programs that must accept it.

use crate::{
    plan::example_plan,
    recommend::{find, line_for},
    support::{BINARY, Desk, Server, TOKEN, eventually, free_port, repository},
};

pub const KUBECTL: &str = "kubectl --kubeconfig kc --cache-dir cache";

/// The API server, then its etcd. `kubectl --kubeconfig kc` reaches it.
pub fn kubernetes(desk: &Desk) -> [Server; 2] {
    let [api, store, peer] = [(); 3].map(|()| free_port());
    let spawn = |line: String| Server::spawn(desk.program(&line), String::new());
    desk.write("tokens.csv", "test-token,admin,1,system:masters")
        .run("openssl genrsa -out sa.key 2048");
    let store = format!("http://127.0.0.1:{store}");
    let etcd = spawn(format!(
        "etcd --data-dir etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls http://127.0.0.1:{peer}"
    ));
    let server = spawn(format!(
        "kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
         --secure-port={api} --cert-dir=certs --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
         --allow-privileged=true --service-account-issuer=https://127.0.0.1 --token-auth-file=tokens.csv --service-cluster-ip-range=10.96.0.0/24 \
         --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true"
    ));
    let config = serde_json::json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("https://127.0.0.1:{api}"), "certificate-authority": "certs/apiserver.crt"}}],
        "users": [{"name": "u", "user": {"token": "test-token"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    });
    desk.write("kc", config.to_string());
    eventually("Kubernetes", || {
        desk.program("kubectl --kubeconfig kc --cache-dir cache get --raw /readyz")
            .output()
            .unwrap()
            .status
            .success()
            .then_some(())
    });
    [server, etcd]
}

/// A stand-in for one of the Prometheus Operator's definitions. It checks nothing under `spec`.
pub fn definition(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = "{openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}";
    format!(
        "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.monitoring.coreos.com}}\n\
         spec: {{group: monitoring.coreos.com, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [{{name: v1, served: true, storage: true, schema: {schema}}}]}}\n"
    )
}

#[test]
#[ignore = "needs kube-apiserver, etcd, kubectl and helm"]
fn kubernetes_accepts_the_config_map_and_the_claim() {
    let desk = Desk::new();
    let _servers = kubernetes(&desk);
    let kubectl = KUBECTL;
    let accepted = |manifest: &str| {
        desk.write("m.yaml", manifest)
            .run(&format!(
                "{kubectl} apply --dry-run=server --validate=strict -f m.yaml"
            ))
            .lines()
            .count()
    };

    assert_eq!(
        accepted(&desk.ok(&format!("{} --output gpu-operator", example_plan()))),
        1
    );
    let light_run =
        "workload,gpu,profile,duration_s,memory_used_mib,sm_active\nw,A100-40GB,full,7200,900,0.01";
    let report = desk
        .write("run.csv", light_run)
        .json("recommend run.csv --all-requests");
    let advice = find(&report, "w");
    assert_eq!(accepted(line_for(advice, "dra").unwrap()), 1);
    assert_eq!(line_for(advice, "vgpu"), Some("A100-1-5C or A100X-1-5C"));
}

#[test]
#[ignore = "needs docker-compose"]
fn compose_accepts_its_file_and_finds_what_it_mounts() {
    let config = Desk::new().run(&format!(
        "docker-compose -f {} config",
        repository("deploy/compose/compose.yaml")
    ));
    let mounted: Vec<_> = config
        .lines()
        .filter_map(|line| line.trim().strip_prefix("source: "))
        .collect();
    assert_eq!(mounted.len(), 4, "{config}");
    assert!(
        mounted.iter().all(|path| std::fs::exists(path).unwrap()),
        "{config}"
    );
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_units() {
    let desk = Desk::new();
    for unit in [
        "migtune.service",
        "migtune-exporter.service",
        "migtune-policy.service",
        "migtune-policy.timer",
    ] {
        let text = std::fs::read_to_string(repository(&format!("deploy/systemd/{unit}"))).unwrap();
        desk.write(
            unit,
            text.replace("ExecStart=migtune", &format!("ExecStart={BINARY}")),
        );
        assert_eq!(
            desk.run(&format!("sh -c 'systemd-analyze verify ./{unit} 2>&1'")),
            ""
        );
    }
}

#[test]
#[ignore = "needs schemathesis"]
fn schemathesis_finds_no_fault() {
    let desk = Desk::new();
    desk.ok(&format!(
        "import {} --history migtune.db",
        repository("examples/synthetic-cluster.csv")
    ));
    let server = desk.serve("serve --no-sampling");
    // Durations and GPU names are strings to the schema, so it cannot tell which of them must be accepted.
    let checks = "--checks all --exclude-checks positive_data_acceptance";
    let report = desk
        .run(&format!("schemathesis run {}/openapi.json {checks} -H 'Authorization: Bearer {TOKEN}' --max-examples 100 --seed 1 --no-color", server.url));
    assert!(report.contains("Tested: 18"), "{report}");
}

#[test]
fn completions_and_man_pages_cover_the_subcommands() {
    let desk = Desk::new();
    desk.write("complete.sh", desk.ok("completions bash"))
        .run("bash -n complete.sh");
    desk.ok("man pages");
    assert!(desk.read("complete.sh").contains("--allow-sharing"));
    assert!(desk.read("pages/migtune-plan.1").contains("\\-\\-demand"));
}
