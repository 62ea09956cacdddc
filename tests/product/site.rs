//! What is read from a listing, and the requests that follow from it. All nodes and runs are made up.

use serde_json::{Value, json};

use crate::{
    plan::sentences,
    policy::reason,
    recommend::{assert_golden, find},
    support::{Desk, client, drained, eventually, prometheus::backfilled, repository},
};

const HEADER: &str = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,team,partition,time_limit_s,cpus,started_at\n";

/// A light job of an hour on each of three days. `request` has its team, partition, time limit and CPUs.
pub fn job(workload: &str, gpu: &str, memory_mib: u32, request: &str) -> String {
    (1..=3)
        .map(|day| {
            format!("{workload},{gpu},full,3600,0.005,{memory_mib},{request},2026-03-0{day}\n")
        })
        .collect()
}

pub fn desk(runs: &[String]) -> Desk {
    let desk = Desk::new();
    for (name, example) in [
        ("slurm.txt", "synthetic-scontrol.txt"),
        ("kubectl.yaml", "synthetic-kubectl.yaml"),
    ] {
        desk.write(
            name,
            std::fs::read(repository(&format!("examples/{example}"))).unwrap(),
        );
    }
    desk.write("runs.csv", format!("{HEADER}{}", runs.concat()));
    desk
}

pub const OUTGROWN_HEADER: &str =
    "workload,gpu,profile,duration_s,outcome,team,partition,time_limit_s,cpus,started_at\n";

/// A job that ran out of memory on a 3g.40gb. A whole GPU has a line to paste only for a workload that is to move there.
pub fn outgrown(workload: &str, gpu: &str, request: &str) -> String {
    format!("{workload},{gpu},3g.40gb,3600,oom,{request},2026-03-03\n")
}

/// The lines that a workload is to use, which it must have.
pub fn lines_to_paste(advice: &Value) -> &str {
    let text = advice["requests"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("no line to paste: {advice}"))
}

fn sbatch_flags(advice: &Value) -> String {
    lines_to_paste(advice)
        .replace("#SBATCH ", "")
        .replace('\n', " ")
}

/// Asserts that a workload is to stay as it is, although a slice would do. `code` is the obstacle's.
#[track_caller]
fn assert_barred(advice: &Value, code: &str) {
    assert_eq!(advice["action"], "move-after-recut", "{advice}");
    assert_eq!(advice["ask_for"], Value::Null, "{advice}");
    assert_eq!(advice["requests"], json!([]), "{advice}");
    assert!(reason(advice, code).is_some(), "{advice}");
}

const IN_SHORT_PARTITION: &str = "--gres=gpu:nvidia_a100_1g.10gb:1 --partition=short";

fn offers(report: &Value) -> Vec<Value> {
    let gist = |offer: &Value| {
        json!([
            offer["ask"],
            offer["profile"],
            offer["count"],
            offer["healthy"],
            offer["partitions"]
        ])
    };
    report["offers"]
        .as_array()
        .unwrap()
        .iter()
        .map(gist)
        .collect()
}

fn a100(workload: &str, memory_mib: u32, request: &str) -> String {
    job(workload, "A100-80GB", memory_mib, request)
}

#[test]
fn scontrols_listing_gives_each_offer_in_any_of_its_forms() {
    let desk = desk(&[]);
    let expected = [
        json!(["a100", "full", 8, 4, ["gpu"]]),
        json!(["nvidia_a100_1g.10gb", "1g.10gb", 7, 7, ["short"]]),
        json!(["nvidia_a100_3g.40gb", "3g.40gb", 2, 2, ["short"]]),
        json!(["nvidia_a100_2g.20gb", "2g.20gb", 3, 3, ["lab"]]),
    ];
    let text = desk.read("slurm.txt");
    let (nodes, partitions) = text.split_at(text.find("PartitionName").unwrap());
    desk.write("nodes.txt", nodes)
        .write("partitions.txt", partitions)
        .write(
            "one.txt",
            text.replace("\n   ", " ").replace("\n\n", "\r\n"),
        );
    for files in ["slurm.txt", "one.txt", "partitions.txt --nodes nodes.txt"] {
        assert_eq!(
            offers(&desk.json(&format!("site --nodes {files}"))),
            expected,
            "{files}"
        );
    }
    desk.write(
        "sinfo.txt",
        "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\ngpu* up 3-00:00:00 2 idle gpu[01-02]\n",
    );
    desk.write(
        "slurm.conf",
        "NodeName=gpu[01-02] Gres=gpu:a100:4 CPUs=64\nPartitionName=gpu Nodes=ALL\n",
    );
    for file in ["partitions.txt", "sinfo.txt", "slurm.conf"] {
        assert!(
            desk.fails(1, &format!("site --nodes {file}"))
                .contains("scontrol -a show nodes"),
            "{file}"
        );
    }
}

#[test]
fn a_job_is_sent_only_where_its_account_time_limit_and_cpus_are_allowed() {
    let runs = [
        a100("a/brief", 900, "cs,gpu,7200,4"),
        a100("b/long", 900, "cs,gpu,86400,4"),
        a100("c/member", 900, "lab,gpu,86400,4"),
        a100("d/wide", 900, "cs,gpu,7200,65"),
    ];
    let desk = desk(&runs);
    let grown = outgrown("e/grown", "A100-80GB", "cs,gpu,7200,4");
    desk.write("outgrown.csv", format!("{OUTGROWN_HEADER}{grown}"));

    let report = desk.json("recommend runs.csv outgrown.csv --nodes slurm.txt");
    assert_eq!(sbatch_flags(find(&report, "a/brief")), IN_SHORT_PARTITION);
    assert_barred(find(&report, "b/long"), "not-open");
    assert_eq!(
        sbatch_flags(find(&report, "c/member")),
        "--gres=gpu:nvidia_a100_2g.20gb:1 --partition=lab"
    );
    assert_barred(find(&report, "d/wide"), "not-open");
    assert_eq!(
        sbatch_flags(find(&report, "e/grown")),
        "--gres=gpu:a100:1 --partition=gpu"
    );
    // One code stands for every rule of a partition, so only the words show which one is in the way.
    assert_golden(
        "site.barred-by-time-and-cpus.txt",
        &desk.ok("recommend runs.csv --nodes slurm.txt"),
    );

    let policy = desk.json("policy runs.csv --nodes slurm.txt --for slurm --mode apply");
    let places: Vec<_> = policy["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| &entry["slice"]["partition"])
        .collect();
    assert_eq!(places, ["short", "lab"]);
}

#[test]
fn a_partition_that_pre_empts_or_bills_more_is_used_only_if_the_operator_names_it() {
    let desk = desk(&[a100("a/brief", 900, "cs,gpu,7200,4")]);
    let listing = desk.read("slurm.txt");
    let (head, tail) = listing.split_at(listing.find("PartitionName=short").unwrap());
    for setting in [
        "PreemptMode=REQUEUE",
        "PreemptMode=OFF TRESBillingWeights=CPU=1.0,GRES/gpu=20",
    ] {
        desk.write(
            "changed.txt",
            format!("{head}{}", tail.replacen("PreemptMode=OFF", setting, 1)),
        );
        let report = desk.json("recommend runs.csv --nodes changed.txt");
        assert_barred(find(&report, "a/brief"), "not-open");
        let report = desk.json("recommend runs.csv --nodes changed.txt --partition 1g.10gb=short");
        assert_eq!(
            sbatch_flags(find(&report, "a/brief")),
            IN_SHORT_PARTITION,
            "{setting}"
        );
    }
}

#[test]
fn a_partition_that_gives_no_job_a_part_of_one_node_is_not_used() {
    let desk = desk(&[a100("a/brief", 900, "cs,gpu,7200,4")]);
    for (limits, code) in [
        ("MaxNodes=0 MaxTime=12:00:00", "not-cut-yet"),
        ("MaxTime=12:00:00 MinNodes=2", "not-open"),
        ("MaxTime=12:00:00 OverSubscribe=EXCLUSIVE", "not-open"),
    ] {
        desk.write(
            "changed.txt",
            desk.read("slurm.txt")
                .replace("MaxNodes=UNLIMITED MaxTime=12:00:00 MinNodes=0", limits),
        );
        let report = desk.json("recommend runs.csv --nodes changed.txt");
        assert_barred(find(&report, "a/brief"), code);
    }
}

#[test]
fn a_plan_for_the_policy_keeps_a_whole_gpu_for_a_workload_that_comes_back() {
    let plan = desk(&[a100("a/brief", 900, "cs,gpu,7200,4")])
        .json("plan runs.csv --nodes slurm.txt --moves policy");
    assert_eq!(plan["request_changes"][0]["to"][0], "1g.10gb");
    assert_eq!(
        plan["replay"]["proposal_with_old_requests"]["jobs_stranded"],
        0
    );
}

#[test]
fn an_override_that_names_nothing_known_is_refused_and_an_unlisted_type_is_a_warning() {
    let desk = desk(&[]);
    for flag in [
        "--gres 1g.11gb=x",
        "--gres A30:1g.10gb=x",
        "--partition 1g.10gb=nowhere",
        "--gpu-type a100=A1000000",
    ] {
        desk.fails(2, &format!("site --nodes slurm.txt {flag}"));
    }
    let warned = desk
        .program("migtune site --nodes slurm.txt --gres 1g.10gb=renamed")
        .output()
        .unwrap();
    assert!(warned.status.success());
    assert!(String::from_utf8_lossy(&warned.stderr).contains("renamed"));
}

#[test]
fn a_jobs_node_tells_its_model_and_the_history_spells_its_type_without_a_listing() {
    let desk = desk(&[]);
    desk.write(
        "slurm.txt",
        desk.read("slurm.txt").replacen("a100-80gb", "a100-40gb", 2),
    );
    let row = |id, node, kind| {
        format!("{id}|u|COMPLETED|177240000{id}|3600|{node}|gres/gpu=1,gres/gpu:{kind}=1|job{id}\n")
    };
    let rows = [
        row(1, "gpu01", "a100"),
        row(2, "gpu02", "a100"),
        row(3, "mig01", "nvidia_a100_3g.40gb"),
    ]
    .concat();
    desk.write(
        "jobs.txt",
        format!("JobIDRaw|User|State|Start|ElapsedRaw|NodeList|AllocTRES|JobName\n{rows}"),
    );
    desk.ok("import jobs.txt --nodes slurm.txt --history h.db");
    let models: Vec<_> = desk
        .runs("h.db")
        .iter()
        .map(|run| run["gpu"].clone())
        .collect();
    assert_eq!(models, ["A100-40GB", "A100-80GB", "A100-80GB"]);
    desk.write("runs.csv", format!("{HEADER}{}", a100("v/fit", 900, ",,,")));
    let report = desk.json("recommend runs.csv --history h.db --workload v/fit");
    let requests = find(&report, "v/fit")["requests"].as_array().unwrap();
    let slurm = requests
        .iter()
        .find(|request| request["tool"] == "slurm")
        .unwrap();
    assert_eq!(slurm["text"], "#SBATCH --gres=gpu:nvidia_a100_1g.10gb:1");
    assert_golden(
        "site.note-on-a-type-from-the-history.txt",
        slurm["note"].as_str().unwrap(),
    );
}

#[test]
fn a_plan_cuts_only_open_nodes_spells_their_types_and_says_what_it_cannot_know() {
    let busy = |n: u32| a100(&format!("u{n}/fit"), 15_000, "cs,gpu,86400,4");
    let desk = desk(&(0..9).map(busy).collect::<Vec<_>>());
    // The jobs named their type, and waited their turn for the eight whole GPUs.
    let mut runs = HEADER.replace("started_at", "submitted_at,started_at,gres_type");
    for row in desk.read("runs.csv").lines().skip(1) {
        let date = row.rsplit(',').next().unwrap();
        let hour = if row.starts_with("u8/") { 1 } else { 0 };
        runs += &format!("{row}T00:00:00Z,{date}T0{hour}:00:00Z,a100\n");
    }
    let plan = desk
        .write("runs.csv", runs)
        .json("plan runs.csv --nodes slurm.txt");
    let names: Vec<_> = plan["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| &node["name"])
        .collect();
    assert_eq!(names, ["gpu01", "mig01"]);
    assert_eq!(drained(&plan), json!(["gpu01"]));
    assert_eq!(plan["unplaced"], json!([]));
    assert_golden(
        "plan.caveats-on-a-slurm-site.txt",
        &(sentences(&plan["cautions"]) + &sentences(&plan["notes"])),
    );
    let line = plan["request_changes"][0]["requests"][0]["text"]
        .as_str()
        .unwrap();
    let kind = line.split(':').nth(1).unwrap();
    assert!(kind.starts_with("nvidia_a100_"), "{line}");
    assert!(line.ends_with("--partition=gpu"), "{line}");
    assert!(
        desk.ok("plan runs.csv --nodes slurm.txt --output slurm")
            .contains(&format!("gpu:{kind}:"))
    );
    assert!(
        desk.ok("plan runs.csv --nodes slurm.txt --output nvidia-smi")
            .contains("nvidia-smi mig -dgi || true")
    );
}

#[test]
fn a_pool_that_the_cloud_cuts_keeps_one_profile() {
    let desk = desk(&[]);
    let listing = desk.read("kubectl.yaml");
    let head = listing.split_inclusive("items:\n").next().unwrap();
    let gke = listing.rsplit("  - apiVersion").next().unwrap();
    desk.write(
        "pool.yaml",
        format!(
            "{head}  - apiVersion{gke}  - apiVersion{}",
            gke.replace("name: gke", "name: gke2")
        ),
    );
    let plan = desk.json("plan --demand 1g.10gb=1,3g.40gb=1 --nodes pool.yaml");
    let gpus = plan["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|node| node["gpus"].as_array().unwrap());
    let mut profiles: Vec<_> = gpus
        .flat_map(|gpu| gpu["instances"].as_array().unwrap())
        .map(|slice| &slice["profile"])
        .collect();
    profiles.dedup();
    assert_eq!(profiles.len(), 1);
    assert_eq!(plan["unplaced"].as_array().unwrap().len(), 1);
}

#[test]
fn a_slices_memory_that_the_catalog_lacks_is_the_sites_or_else_a_cautious_figure() {
    let desk = desk(&[job("u/fit", "H800-SXM-80GB", 900, ",,,")]);
    let labels = "nvidia.com/gpu.product: NVIDIA-H800, nvidia.com/mig-1g.10gb.memory: '9984'";
    let node = format!(
        "{{kind: Node, metadata: {{name: n, labels: {{{labels}}}}}, status: {{allocatable: {{nvidia.com/mig-1g.10gb: '7'}}}}}}"
    );
    desk.write("node.yaml", node);
    for (flags, usable) in [
        ("", "8704 MiB"),
        ("--nodes node.yaml --gpu H800-SXM-80GB", "9984 MiB"),
    ] {
        let report = desk.json(&format!("recommend runs.csv {flags}"));
        let caveat = reason(find(&report, "u/fit"), "memory-not-in-catalog").unwrap();
        // The figure is in no field of its own.
        assert!(
            caveat["message"].as_str().unwrap().contains(usable),
            "{caveat}"
        );
    }
}

#[test]
fn replicas_share_a_listing_that_is_put_and_a_changed_file_is_noticed() {
    let desk = desk(&[]);
    desk.write("token", "0123456789abcdef");
    let first = desk.serve("serve --no-sampling --token-file token");
    let second = desk.serve("serve --no-sampling");
    let put = |token: &str, body: String| {
        client()
            .put(format!("{}/site", first.url))
            .bearer_auth(token)
            .body(body)
            .send()
            .unwrap()
            .status()
    };
    assert_eq!(put("wrong", desk.read("slurm.txt")), 401);
    assert_eq!(put("0123456789abcdef", desk.read("slurm.txt")), 200);
    assert!(put("0123456789abcdef", "no listing".into()).is_client_error());
    let listed = offers(&desk.json("site --history migtune.db"));
    assert_eq!(listed.len(), 4);
    assert_eq!(offers(&first.get("/site").1), listed);
    eventually("the other replica", || {
        (offers(&second.get("/site").1) == listed).then_some(())
    });
    assert_eq!(
        second.get("/recommend").1["site"],
        json!({"source": "slurm", "age_hours": 0, "unsettled": []})
    );

    let third = desk.serve("serve --no-sampling --history other.db --nodes slurm.txt");
    desk.write("slurm.txt", desk.read("kubectl.yaml"));
    eventually("the new file", || {
        (third.get("/site").1["site"]["source"] == "kubectl").then_some(())
    });
    desk.write("slurm.txt", "");
    assert_eq!(offers(&third.get("/site").1).len(), 4);
}

#[test]
#[ignore = "needs Prometheus"]
fn kube_state_metrics_gives_the_offers_their_labels_and_taints() {
    let gpu = r#"gpu="0",UUID="GPU-1",modelName="NVIDIA A100-SXM4-80GB",Hostname="n",GPU_I_ID="1",GPU_I_PROFILE="3g.40gb""#;
    let series = [
        (format!("DCGM_FI_DEV_FB_USED{{{gpu}}}"), 10),
        (r#"kube_node_status_allocatable{node="n",resource="nvidia_com_gpu"}"#.into(), 2),
        (r#"kube_node_labels{node="n",label_nvidia_com_gpu_product="NVIDIA-A100-SXM4-80GB-MIG-3g.40gb"}"#.into(), 1),
        (r#"kube_node_spec_taint{node="n",key="gpu",value="yes",effect="NoSchedule"}"#.into(), 1),
    ];
    let samples = series.iter().flat_map(|(name, value)| {
        (0..5).map(move |minute| format!("{name} {value} {}\n", 1_772_600_000 + 60 * minute))
    });
    let desk = desk(&[]);
    let prometheus = backfilled(&desk, &[samples.collect::<String>() + "# EOF\n"], "");
    let report = desk.json(&format!(
        "site --prometheus {} --since 2026-03-01 --until 2026-03-04T04:58:00Z",
        prometheus.url
    ));
    assert_eq!(
        offers(&report),
        [json!(["nvidia.com/gpu", "3g.40gb", 2, 2, []])]
    );
    assert_eq!(report["site"]["source"], "kube-state-metrics");
    assert_eq!(report["offers"][0]["taints"][0]["key"], "gpu");
}
