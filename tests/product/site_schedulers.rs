//! Every line that migtune prints, in front of the real scheduler whose listing it read. The nodes are made up.

use serde_json::Value;

use crate::{
    deployment::{KUBECTL, kubernetes},
    recommend::find,
    site::{OUTGROWN_HEADER, desk, job, lines_to_paste, outgrown},
    slurm::{Release, in_cluster_of},
    support::{BINARY, Desk, Server, eventually, repository},
};

/// Each node's name, type, count and feature. Two models have slices of one type.
const NODES: [(&str, &str, u32, &str); 5] = [
    ("a1", "a100", 2, "a100-80gb"),
    ("h1", "nvidia_h100_80gb_hbm3", 2, "hopper"),
    ("am", "1g.10gb", 3, "a100-80gb"),
    ("hm", "1g.10gb", 3, "h100-sxm-80gb"),
    ("lab", "nvidia_a100_2g.20gb", 3, "a100-80gb"),
];
const PARTITIONS: &str = "PartitionName=gpu Nodes=a1,h1 Default=YES MaxTime=3-0\nPartitionName=short Nodes=am,hm MaxTime=4:00:00\n\
                          PartitionName=lab Nodes=lab AllowAccounts=lab\n";

/// A light workload, whose jobs ask for a whole GPU.
struct LightJob {
    name: &'static str,
    gpu: &'static str,
    account: &'static str,
    limit_minutes: u32,
    /// The node that it belongs on.
    node: &'static str,
}

#[rustfmt::skip]
const JOBS: [LightJob; 5] = [
    LightJob { name: "brief", gpu: "A100-80GB", account: "cs", limit_minutes: 120, node: "am" },
    LightJob { name: "hopper", gpu: "H100-SXM-80GB", account: "cs", limit_minutes: 120, node: "hm" },
    LightJob { name: "long", gpu: "A100-80GB", account: "cs", limit_minutes: 1440, node: "a1" },
    LightJob { name: "longer", gpu: "H100-SXM-80GB", account: "cs", limit_minutes: 2880, node: "h1" },
    LightJob { name: "member", gpu: "A100-80GB", account: "lab", limit_minutes: 1440, node: "lab" },
];

impl LightJob {
    /// Its team, partition, time limit and CPUs, as columns of a run.
    fn request(&self) -> String {
        format!("{},gpu,{},1", self.account, 60 * self.limit_minutes)
    }

    fn whole_gpu_type(&self) -> &'static str {
        if self.gpu == "A100-80GB" {
            "a100"
        } else {
            "nvidia_h100_80gb_hbm3"
        }
    }

    /// The workload whose printed line leads to this job's node. A job that stays on a whole GPU is given no line,
    /// so a workload that grows to one stands in for it.
    fn workload_with_line(&self) -> String {
        if ["a1", "h1"].contains(&self.node) {
            format!("root/grown-{}", self.name)
        } else {
            format!("root/{}", self.name)
        }
    }
}

/// What `script` prints once site.txt has scontrol's listing, with the policy applying.
fn on_slurm(release: Release, script: &str) -> (Desk, String) {
    let mut runs = Vec::new();
    let mut grown = OUTGROWN_HEADER.to_string();
    for light in &JOBS {
        runs.push(job(
            &format!("root/{}", light.name),
            light.gpu,
            900,
            &light.request(),
        ));
        grown += &outgrown(
            &format!("root/grown-{}", light.name),
            light.gpu,
            &light.request(),
        );
    }
    let desk = desk(&runs);
    desk.write("outgrown.csv", grown);
    let devices = desk.path("gpu").display().to_string();
    let gres = NODES.map(|(node, kind, count, _)| {
        format!("NodeName={node} Name=gpu Type={kind} File={devices}[1-{count}]\n")
    });
    let mut nodes = String::new();
    for ((node, kind, count, feature), port) in NODES.into_iter().zip(7001..) {
        nodes += &format!(
            "NodeName={node} Port={port} CPUs=8 Features={feature} Gres=gpu:{kind}:{count}\n"
        );
    }
    let calling = std::fs::read_to_string(repository("deploy/slurm/job_submit.lua")).unwrap();
    desk.write("gres.conf", gres.concat())
        .write("job_submit.lua", calling);
    let start = format!(
        r#"
        for n in 1 2 3; do mknod gpu$n c 1 3; done
        sacctmgr -i add account cs,lab >/dev/null; sacctmgr -i add user root account=cs,lab >/dev/null
        for node in a1 h1 am hm lab; do slurmd -D -N $node &>slurmd-$node.log & done
        await sh -c '[ "$(sinfo -hN -t idle | wc -l)" = 5 ]'
        (scontrol -a show nodes; scontrol -a show partitions) >site.txt
        PATH={}:$PATH
        migtune recommend runs.csv outgrown.csv --nodes site.txt --output json >advice.json
        migtune policy runs.csv --nodes site.txt --for slurm --mode apply >migtune.lua 2>renew.log
        sleep 1.1; touch job_submit.lua
        ran_on() {{ await sh -c "sacct -nX -j $1 -o state | grep -q COMPLETED"; sacct -nXP -j $1 -o nodelist; }}
        "#,
        BINARY.trim_end_matches("migtune"),
    );
    let settings = format!(
        "JobSubmitPlugins=lua\nGresTypes=gpu\nAccountingStorageEnforce=associations\n{nodes}{PARTITIONS}"
    );
    let printed = in_cluster_of(
        release,
        &desk,
        &format!("AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:1g.10gb\n{settings}"),
        &format!("{start}{script}"),
    );
    (desk, printed)
}

#[test]
#[ignore = "needs root, Slurm, munge, MariaDB and Lua"]
fn every_printed_line_and_every_rewritten_job_starts_on_its_own_offer() {
    let lines = r##"import json, sys
advice = {row["workload"]: row for row in json.load(open("advice.json"))["recommendations"]}
print("#!/bin/sh", advice[sys.argv[1]]["requests"][0]["text"], sep="\n")"##;
    let mut script = format!("echo '{lines}' >lines.py\n");
    let mut expected = String::new();
    for light in &JOBS {
        let LightJob {
            name,
            account,
            limit_minutes,
            node,
            ..
        } = light;
        let sbatch = format!("sbatch --parsable -A {account} -t {limit_minutes}");
        let workload = light.workload_with_line();
        let whole = light.whole_gpu_type();
        script += &format!("python3 lines.py {workload} >job.sh; ran_on $({sbatch} job.sh)\n");
        script +=
            &format!("ran_on $({sbatch} -J {name} --gres=gpu:{whole}:1 --wrap true 2>said)\n");
        expected += &format!("{node}\n{node}\n");
    }
    for release in [Release::Installed, Release::Newer] {
        let (_desk, printed) = on_slurm(release, &script);
        assert_eq!(printed, expected);
    }
}

/// Starts a server, which a renewal can then feed.
const SERVE: &str = r#"
    echo a-token-for-this-test >token
    export MIGTUNE_TOKEN_FILE=token
    migtune serve --no-sampling &>serve.log &
    await curl --fail http://127.0.0.1:9480/readyz
"#;

#[test]
#[ignore = "needs root, Slurm 22.05, munge, MariaDB and Lua"]
fn a_slurm_that_cannot_change_a_jobs_type_is_not_asked_to_and_reports_a_stuck_job() {
    // The stand-in for squeue makes the job look as if it had waited for months.
    let script = r#"
        scontrol update NodeName=am State=DRAIN Reason=broken
        id=$(sbatch --parsable -A cs -t 120 -J brief --gres=gpu:a100:1 --wrap true 2>said)
        await sh -c "squeue -h -j $id -O EligibleTime | grep -v N/A"
        mkdir shims
        printf '#!/bin/sh\n/usr/bin/squeue "$@" | sed -E "s/[|][0-9]{10}[|]/|1772600000|/g"' >shims/squeue
        chmod +x shims/squeue
        PATH=$PWD/shims:$PATH migtune renew --for slurm --mode apply 2>renew.log | wc -l
        scontrol update NodeName=am State=RESUME; ran_on $id
    "#;
    let (desk, printed) = on_slurm(Release::Installed, &format!("{SERVE}{script}"));
    assert_eq!(printed, "0\nam\n");
    let runs = desk.runs("migtune.db");
    assert_eq!(runs.len(), 1);
    assert_eq!(runs[0]["policy"], "never-started");
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn each_form_of_request_starts_on_a_whole_gpu_once_it_is_given_back() {
    let script = r#"
        salloc -A cs -t 120 -J brief --gpus=a100:1 srun sh -c 'echo $SLURM_JOB_NODELIST' 2>said
        srun -A cs -t 120 -J brief --gres=gpu:a100:1 sh -c 'echo $SLURM_JOB_NODELIST' 2>said
        srun -A cs -t 120 -J brief --gres=gpu:1 sh -c 'echo $SLURM_JOB_PARTITION' 2>said
        srun -A cs -t 120 -J brief --gres=gpu:1 --comment=migtune=apply sh -c 'echo $SLURM_JOB_NODELIST' 2>said
        scontrol update NodeName=am State=DRAIN Reason=broken
        id=$(sbatch --parsable -A cs -t 120 -J brief --gres=gpu:a100:1 --wrap 'srun true' 2>said)
        untyped=$(sbatch --parsable -A cs -t 120 -J brief --gpus=1 --wrap 'srun true' 2>said)
        squeue -h -j $id,$untyped -o %P
        migtune renew --for slurm --mode apply 2>renew.log | wc -l
        ran_on $id; ran_on $untyped | tr h a
    "#;
    let (_desk, printed) = on_slurm(Release::Newer, &format!("{SERVE}{script}"));
    assert_eq!(printed, "a1\na1\ngpu\nam\nshort\nshort\n2\na1\na1\n");
}

#[test]
#[ignore = "needs kube-apiserver, kube-scheduler, etcd and kubectl"]
fn every_printed_request_and_every_rewritten_pod_is_scheduled_onto_its_own_offer() {
    let needs = [("gke", 15_000), ("mixed", 900), ("single", 30_000)];
    let desk =
        desk(&needs.map(|(node, memory_mib)| {
            job(&format!("ml/on-{node}"), "A100-80GB", memory_mib, ",,,")
        }));
    let grown = outgrown("ml/on-whole", "A100-80GB", ",,,");
    desk.write("outgrown.csv", format!("{OUTGROWN_HEADER}{grown}"));
    let _servers = kubernetes(&desk);
    let _scheduler = Server::spawn(
        desk.program("kube-scheduler --kubeconfig kc --leader-elect=false --secure-port=0"),
        String::new(),
    );
    let kubectl = |line: &str| desk.run(&format!("{KUBECTL} {line}"));
    for line in [
        "create -f kubectl.yaml",
        "taint nodes --all node.kubernetes.io/not-ready-",
        "create namespace migtune",
        "create namespace ml",
        "-n ml create serviceaccount default",
        "label namespace ml migtune/policy=enabled",
    ] {
        kubectl(line);
    }
    desk.write("listed.json", kubectl("get nodes -o json"));
    let node_of = |pod: &str| {
        let name = desk
            .write("pod.yaml", pod)
            .run(&format!("{KUBECTL} -n ml create -f pod.yaml -o name"));
        eventually("a node", || {
            Some(kubectl(&format!(
                "-n ml get {} -o jsonpath={{.spec.nodeName}}",
                name.trim()
            )))
            .filter(|node| !node.is_empty())
        })
    };
    let pod = |metadata: &str, request: &str| {
        let (limits, rest) = request.split_once('\n').unwrap_or((request, ""));
        let spec =
            format!("containers: [{{name: c, image: x, {limits}}}]\n{rest}").replace('\n', "\n  ");
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{generateName: p-, {metadata}}}\nspec:\n  {spec}\n"
        )
    };
    let report = desk.json("recommend runs.csv outgrown.csv --nodes listed.json");
    for node in ["gke", "mixed", "single", "whole"] {
        let request = lines_to_paste(find(&report, &format!("ml/on-{node}")));
        assert_eq!(node_of(&pod("", request)), node, "{request}");
    }

    desk.write(
        "policy.yaml",
        desk.ok("policy runs.csv --nodes listed.json --for kubernetes --mode apply"),
    );
    kubectl("apply --server-side -f policy.yaml");
    for (node, _) in &needs {
        let owner = format!(
            "ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: on-{node}, uid: f, controller: true}}]"
        );
        let asking = pod(&owner, "resources: {limits: {nvidia.com/gpu: 1}}");
        eventually("the policy", || {
            let made = desk.write("pod.yaml", &asking).run(&format!(
                "{KUBECTL} -n ml create --dry-run=server -o json -f pod.yaml"
            ));
            serde_json::from_str::<Value>(&made).unwrap()["metadata"]["labels"]
                .get("migtune/applied")
                .map(drop)
        });
        assert_eq!(node_of(&asking), *node);
    }
}
