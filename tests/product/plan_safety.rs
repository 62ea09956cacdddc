//! When a plan must not be advised, and what it must leave alone. All sites and runs are made up.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    plan::{cuts, sentences},
    recommend::find,
    report::page,
    support::{Desk, drained, eventually, queue::Queue, untidy::FIRST_DAY},
};

const HEADER: &str = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,scheduler,submitted_at,started_at,partition,gres_type\n";
const PLAN: &str = "plan runs.csv --nodes site.txt";

/// On each of three days, twelve light jobs and a heavy one wait their turn for `gpus` whole GPUs.
fn queued_on(gpus: usize, gres_type: &str) -> String {
    let mut queue = Queue::for_devices(gpus);
    let mut rows = HEADER.to_string();
    for (day, job) in (0..3).cartesian_product(0..13) {
        let (name, busy) = if job == 0 {
            ("bob/heavy", 0.9)
        } else {
            ("ann/light", 0.005)
        };
        let submitted = FIRST_DAY + day * 86_400;
        let started = queue.start(submitted, 7200, 1);
        rows += &format!(
            "{name},A100-40GB,full,7200,{busy},900,slurm,{submitted},{started},gpu,{gres_type}\n"
        );
    }
    rows
}

fn node(name: &str, gres: &str, state: &str) -> String {
    format!(
        "NodeName={name} CPUTot=64 ActiveFeatures=a100-40gb AvailableFeatures=a100-40gb Gres={gres} RealMemory=512000 State={state} Partitions=gpu\n"
    )
}

fn whole_nodes(states: &[&str]) -> String {
    let nodes = states.iter().enumerate();
    nodes
        .map(|(number, state)| node(&format!("n{number}"), "gpu:a100:2", state))
        .collect()
}

fn desk(runs: &str, nodes: &str) -> Desk {
    let partition = "PartitionName=gpu AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL Default=YES MaxTime=3-00:00:00 PreemptMode=OFF State=UP TotalNodes=1\n";
    let desk = Desk::new();
    desk.write("runs.csv", runs)
        .write("site.txt", format!("{nodes}{partition}"));
    desk
}

fn verdict(plan: &Value) -> &str {
    plan["verdict"].as_str().unwrap()
}

#[test]
fn a_node_that_is_away_still_counts_in_the_replay() {
    let plan = desk(
        &queued_on(6, "a100"),
        &whole_nodes(&["IDLE", "IDLE+DRAIN", "IDLE"]),
    )
    .json(PLAN);
    let replay = &plan["replay"];
    assert_eq!(
        replay["today"]["mean_wait_s"],
        replay["observed"]["mean_wait_s"]
    );
    assert_eq!(
        verdict(&plan),
        "Apply this plan only if the policy is on in `apply` mode, and every job names a GPU type."
    );
    assert_eq!(plan["left_alone"][0]["nodes"], json!(["n1"]));
}

#[test]
fn a_replay_that_is_far_from_what_happened_changes_nothing_and_names_the_cause() {
    let with_unsettled =
        whole_nodes(&["IDLE"]) + &node("x", "gpu:big:10", "IDLE").replace("a100-40gb", "(null)");
    for (gpus_then, nodes, cause) in [
        (12, whole_nodes(&["IDLE"]), "the listing lacks some GPUs"),
        (12, with_unsettled, "--gpu-type big="),
        (1, whole_nodes(&["IDLE"; 4]), "something that no cut mends"),
    ] {
        let plan = desk(&queued_on(gpus_then, "a100"), &nodes).json(PLAN);
        assert!(verdict(&plan).starts_with("Do not change"), "{plan}");
        assert_eq!(plan["gpus_changed"], 0);
        assert!(!plan.to_string().contains(r#""not_needed":true"#), "{plan}");
        assert!(sentences(&plan["cautions"]).contains(cause), "{plan}");
    }
}

#[test]
fn a_model_with_no_jobs_to_replay_is_left_as_it_is_with_the_reason() {
    let old = "cy/old,A30,full,7200,0.9,900,slurm,2025-01-01,2025-01-01,gpu,a30\n";
    let others = [("old", "gpu:a30:1"), ("new", "gpu:nvidia_h100_80gb_hbm3:1")]
        .map(|(name, gres)| node(name, gres, "IDLE").replace("a100-40gb", "(null)"));
    let desk = desk(
        &(queued_on(4, "a100") + old),
        &(whole_nodes(&["IDLE"; 2]) + &others.concat()),
    );
    let plan = desk.json(&format!("{PLAN} --goal gpus"));
    for (name, reason) in [("old", "only-old-runs"), ("new", "no-runs")] {
        let mut nodes = plan["nodes"].as_array().unwrap().iter();
        let gpu = &nodes.find(|node| node["name"] == name).unwrap()["gpus"][0];
        assert_eq!(gpu["left_as_is"], reason);
        assert_eq!(gpu["not_needed"], false);
    }
}

#[test]
fn untyped_jobs_allow_only_whole_nodes_in_a_partition_of_their_own() {
    let nodes = whole_nodes(&["IDLE"; 2]);
    let untyped = desk(&queued_on(4, ""), &nodes);
    let plan = untyped.json(&format!("{PLAN} --only n1"));
    assert!(cuts(&plan).iter().all(|cut| cut != "off"), "{plan}");
    let line = plan["request_changes"][0]["requests"][0]["text"]
        .as_str()
        .unwrap();
    assert!(line.ends_with("--partition=gpu-mig"), "{line}");
    let lines = untyped.ok(&format!("{PLAN} --only n1 --output slurm"));
    assert!(
        lines.contains("\nPartitionName=gpu-mig Nodes=n1 Default=NO "),
        "{lines}"
    );

    let typed = desk(&queued_on(4, "a100"), &nodes).ok(&format!("{PLAN} --output slurm"));
    assert!(!typed.contains("PartitionName"), "{typed}");

    untyped.write(
        "half.yaml",
        "nodes: [{name: n1, gpu: A100-40GB, gpus: [{instances: [3g.20gb, 3g.20gb]}, {}]}]",
    );
    let error = untyped.fails(1, &format!("{PLAN} --proposal half.yaml"));
    assert!(error.contains("cut all its GPUs"), "{error}");
}

#[test]
fn only_limits_the_cuts_to_the_named_nodes() {
    let desk = desk(
        &queued_on(6, "a100"),
        &whole_nodes(&["IDLE", "IDLE", "IDLE+DRAIN"]),
    );
    for (names, cut) in [("n1", "n1"), ("n[2-2]", "n2")] {
        assert_eq!(
            drained(&desk.json(&format!("{PLAN} --only {names}"))),
            json!([cut])
        );
    }
    let error = desk.fails(2, &format!("{PLAN} --only n1,n7"));
    assert!(error.contains("\"n7\""), "{error}");
}

#[test]
fn the_verdict_on_a_proposal_is_about_that_proposal() {
    let desk = desk(&queued_on(4, "a100"), &whole_nodes(&["IDLE"; 2]));
    let sevenths = json!({"instances": vec!["1g.5gb"; 7]});
    let verdict_on = |names: &[&str]| {
        let node = |name| json!({"name": name, "gpu": "A100-40GB", "gpus": [sevenths, sevenths]});
        desk.write(
            "mine.json",
            json!({"nodes": names.iter().map(node).collect_vec()}).to_string(),
        );
        verdict(&desk.json(&format!("{PLAN} --proposal mine.json"))).to_string()
    };
    assert!(verdict_on(&["n1"]).starts_with("Apply your proposal only if"));
    assert_eq!(
        verdict_on(&["n0", "n1"]),
        "Do not apply your proposal: some jobs could never start."
    );
}

/// So many heavy jobs at once on each of three days, none of which waited.
fn heavy_at_once(jobs: usize) -> String {
    let day = |day| {
        format!(
            "bob/heavy,A100-40GB,full,7200,0.9,900,slurm,2026-03-0{day},2026-03-0{day},gpu,a100\n"
        )
        .repeat(jobs)
    };
    HEADER.to_string() + &(1..=3).map(day).collect::<String>()
}

#[test]
fn no_working_gpu_is_freed_on_the_strength_of_a_node_that_is_down() {
    let plan = desk(&heavy_at_once(3), &whole_nodes(&["IDLE", "IDLE", "DOWN"])).json(PLAN);
    assert_eq!(plan["gpus_used"], 3);
}

#[test]
fn a_job_too_old_to_replay_can_still_start() {
    let wide = "workload,gpu,profile,duration_s,gpu_count,scheduler,started_at,partition,gres_type\n\
                cy/wide,A100-40GB,full,7200,4,slurm,2026-01-01,gpu,a100\n";
    let desk = desk(&queued_on(4, "a100"), &whole_nodes(&["IDLE"; 2]));
    assert_ne!(desk.json(PLAN)["gpus_changed"], 0);
    assert_eq!(
        desk.write("wide.csv", wide)
            .json(&format!("{PLAN} wide.csv"))["gpus_changed"],
        0
    );
}

#[test]
fn the_one_node_with_enough_ram_for_a_job_is_left_alone() {
    let header = "workload,gpu,profile,duration_s,host_memory_mib,scheduler,started_at,partition,gres_type\n";
    let job = |name: &str, mib: u32, minute: u32| {
        format!("{name},A100-40GB,full,30,{mib},slurm,2026-03-02T20:{minute:02}:00Z,gpu,a100\n")
    };
    // The small jobs keep the mean low, so that the large node may have as many slices as any other.
    let small: String = (1..60)
        .map(|minute| job("cy/small", 1000, minute))
        .collect();
    let nodes = whole_nodes(&["IDLE"; 3]).replacen("512000", "2000000", 1);
    let desk = desk(&queued_on(6, "a100"), &nodes);
    desk.write(
        "more.csv",
        format!("{header}{}{small}", job("cy/large", 900_000, 0)),
    );
    let plan = desk.json(&format!("{PLAN} more.csv"));
    assert!(verdict(&plan).starts_with("Apply"), "{plan}");
    assert!(
        !drained(&plan).as_array().unwrap().contains(&json!("n0")),
        "{plan}"
    );
}

#[test]
fn jobs_that_opted_out_keep_their_whole_gpus_in_the_replay() {
    let mut sacct = "JobIDRaw|User|JobName|State|Submit|Start|ElapsedRaw|Partition|ReqTRES|AllocTRES|TRESUsageInTot|Comment\n".to_string();
    let mut queue = Queue::for_devices(4);
    for id in 0..24 {
        let submitted = FIRST_DAY + id / 12 * 86_400;
        let started = queue.start(submitted, 7200, 1);
        let comment = if id % 4 == 0 { "migtune=off" } else { "" };
        let tres = "gres/gpu:a100=1,gres/gpu=1";
        sacct += &format!(
            "{id}|ann|light|COMPLETED|{submitted}|{started}|7200|gpu|{tres}|{tres}||{comment}\n"
        );
        sacct += &format!(
            "{id}.0|||COMPLETED|{submitted}|{started}|7200|||{tres}|gres/gpumem=900M,gres/gpuutil=1|\n"
        );
    }
    let plan = desk(&sacct, &whole_nodes(&["IDLE"; 2])).json(PLAN);
    let sizes = plan["replay"]["proposal"]["sizes"].as_array().unwrap();
    let jobs = sizes
        .iter()
        .map(|size| json!([size["profile"], size["jobs"]]))
        .collect_vec();
    assert_eq!(jobs, [json!(["1g.5gb", 18]), json!(["full", 6])]);
}

#[test]
fn shards_are_kept_without_types_and_their_nodes_are_left_alone_while_jobs_use_them() {
    let nodes = whole_nodes(&["IDLE"])
        + &node(
            "n1",
            "gpu:a100:1,gpu:3g.20gb:2,shard:a100:4,shard:3g.20gb:8",
            "IDLE",
        );
    let desk = desk(&queued_on(3, "a100"), &nodes);
    let lines = desk.ok(&format!("{PLAN} --only n1 --output slurm"));
    assert_eq!(lines.matches(",shard:12\n").count(), 2, "{lines}");

    desk.write(
        "shards.csv",
        "workload,gpu,profile,duration_s,started_at\ncy/shared,A100-40GB,shard,60,2026-03-02\n",
    );
    let plan = desk.json(&format!("{PLAN} shards.csv"));
    assert_eq!(plan["left_alone"][0]["nodes"], json!(["n1"]));
}

#[test]
fn a_cut_node_gets_a_feature_that_names_its_model() {
    let nodes = whole_nodes(&["IDLE"; 2]).replace("a100-40gb", "fast");
    let lines = desk(&queued_on(4, "a100"), &nodes)
        .ok(&format!("{PLAN} --gpu-type a100=A100-40GB --output slurm"));
    assert!(lines.contains("add a100-40gb to its Features="), "{lines}");
}

#[test]
fn a_kubernetes_node_whose_labels_show_a_fault_is_not_cut() {
    let listing = |labels: &Value, resource: &str| {
        let mut labels = labels.clone();
        labels["nvidia.com/gpu.product"] = json!("NVIDIA-A100-SXM4-40GB");
        json!({"kind": "Node", "metadata": {"name": "odd", "labels": labels}, "status": {"allocatable": {resource: "2"}}}).to_string()
    };
    let desk = Desk::new();
    let plan = "plan --nodes site.json --gpu A100-40GB --demand 1g.5gb=7";
    for (labels, is_cut) in [
        (
            json!({"nvidia.com/mig.config.state": "success", "nvidia.com/gpu.count": "2"}),
            true,
        ),
        (json!({"nvidia.com/mig.config.state": "failed"}), false),
        (json!({"nvidia.com/mig.capable": "false"}), false),
        (json!({"nvidia.com/gpu.count": "3"}), false),
    ] {
        let changed = &desk
            .write("site.json", listing(&labels, "nvidia.com/gpu"))
            .json(plan)["gpus_changed"];
        assert_eq!(changed != 0, is_cut, "{labels}");
    }

    desk.write(
        "site.json",
        listing(
            &json!({"nvidia.com/mig.config": "all-disabled"}),
            "nvidia.com/mig-3g.20gb",
        ),
    );
    let error = desk.fails(1, &format!("{plan} --output gpu-operator"));
    assert!(error.contains("would destroy those slices"), "{error}");
}

/// A site on which today's advice is a 3g.20gb, which the plan cuts up.
fn desk_that_loses_a_size() -> Desk {
    let nodes = node("n0", "gpu:a100:1", "IDLE") + &node("n1", "gpu:3g.20gb:2", "IDLE");
    desk(&queued_on(1, "a100"), &nodes)
}

#[test]
fn an_owner_who_is_told_a_size_that_the_plan_removes_is_listed_and_warned() {
    let desk = desk_that_loses_a_size();
    let advice = desk.json("recommend runs.csv --nodes site.txt");
    assert_eq!(find(&advice, "ann/light")["ask_for"], "3g.20gb");
    let redirect = &desk.json(PLAN)["rollout"][0]["redirect_first"][0];
    assert_eq!(
        [&redirect["workload"], &redirect["from"], &redirect["to"]],
        ["ann/light", "3g.20gb", "1g.5gb"]
    );
    let note = desk.ok("usage runs.csv --nodes site.txt --note ann");
    assert!(note.contains("is proposed"), "{note}");
}

#[test]
fn a_link_from_the_plans_page_gives_the_plans_own_line() {
    let desk = desk_that_loses_a_size();
    desk.ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling --nodes site.txt");
    let link = regex::Regex::new(r#"href="(workload[^"]*)""#).unwrap();
    let path = eventually("the plan", || {
        let text = page(&server, "/plan.html").1;
        Some(format!(
            "/{}",
            link.captures(&text)?[1].replace("&amp;", "&")
        ))
    });
    assert_eq!(page(&server, "/plan.html?strategy=single").0, 400);
    let text = page(&server, &path).1;
    let (_, first_line) = text.split_once("--gres=gpu:").unwrap();
    assert!(first_line.starts_with("1g.5gb:1"), "{text}");
}

/// A ResourceSlice with GPUs that can each be whole or seven slices. The first `tainted` GPUs have a taint.
fn cut_on_demand(gpus: usize, tainted: usize) -> String {
    let mut devices = Vec::new();
    for gpu in 0..gpus {
        let uuid = json!({"string": format!("GPU-{gpu}")});
        let product = json!({"string": "NVIDIA H100 80GB HBM3"});
        let counters = json!([{"counterSet": format!("gpu-{gpu}")}]);
        let effect = if gpu < tainted { "NoSchedule" } else { "None" };
        devices.push(json!({"name": format!("gpu-{gpu}"), "consumesCounters": counters, "taints": [{"key": "x", "effect": effect}],
            "attributes": {"type": {"string": "gpu"}, "productName": product, "uuid": uuid}}));
        for start in 0..7 {
            devices.push(json!({"name": format!("gpu-{gpu}-mig-{start}"), "consumesCounters": counters,
                "attributes": {"type": {"string": "mig"}, "productName": product, "parentUUID": uuid, "profile": {"string": "1g.10gb"}}}));
        }
    }
    let spec = json!({"driver": "gpu.nvidia.com", "nodeName": "n", "devices": devices});
    json!({"kind": "List", "items": [{"kind": "ResourceSlice", "metadata": {"name": "s"}, "spec": spec}]}).to_string()
}

#[test]
fn a_slice_that_a_claim_can_make_is_an_offer_unless_its_gpu_is_tainted() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        queued_on(2, "")
            .replace("slurm", "kubernetes")
            .replace("A100-40GB", "H100-SXM-80GB")
            .replace(",gpu,\n", ",,\n"),
    );
    let action = |tainted| {
        let report = desk
            .write("site.txt", cut_on_demand(2, tainted))
            .json("recommend runs.csv --nodes site.txt");
        find(&report, "ann/light")["action"].clone()
    };
    assert_ne!(action(2), "move");
    assert_eq!(action(0), "move");
    let plan = desk.json(PLAN);
    assert_eq!(plan["gpus_changed"], 0);
    assert!(
        sentences(&plan["notes"]).contains("cut on demand"),
        "{plan}"
    );

    desk.write("site.txt", cut_on_demand(2, 1));
    let site = desk.json("site --nodes site.txt");
    let healthy = site["offers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|offer| &offer["healthy"]);
    assert_eq!(healthy.collect_vec(), [7, 1]);
}

#[test]
fn a_whole_gpu_without_counters_is_room_beside_those_that_are_cut_on_demand() {
    let mut listing: Value = serde_json::from_str(&cut_on_demand(1, 0)).unwrap();
    let devices = listing["items"][0]["spec"]["devices"]
        .as_array_mut()
        .unwrap();
    // As the driver lists a GPU whose MIG mode it cannot change.
    devices[0]
        .as_object_mut()
        .unwrap()
        .remove("consumesCounters");
    let desk = Desk::new();
    let runs = queued_on(1, "")
        .replace("slurm", "kubernetes")
        .replace("A100-40GB", "H100-SXM-80GB");
    desk.write("runs.csv", runs.replace(",gpu,\n", ",,\n"))
        .write("site.txt", listing.to_string());
    let report = desk.json("recommend runs.csv --nodes site.txt");
    assert_eq!(find(&report, "ann/light")["ask_for"], "1g.10gb");
}

/// Nothing queues. `ed/tiny` can go to the slices of m1 today, and cutting a node for `ann/sweep` makes more such slices.
fn desk_with_gpus_to_free() -> Desk {
    let node = |name: &str, gres: &str, partition: &str| {
        format!("NodeName={name} Gres=gpu:{gres} CPUTot=64 State=IDLE Partitions={partition}\n")
    };
    let mut site = ["g1", "g2", "g3", "g4", "g5"]
        .map(|name| node(name, "a100:2", "gpu"))
        .concat();
    site += &node("m1", "a100_1g.10gb:7", "mig");
    site += &["h1", "h2"].map(|name| node(name, "a30:1", "gpu")).concat();
    site += "PartitionName=gpu Default=YES State=UP TotalNodes=7\nPartitionName=mig State=UP TotalNodes=1\n";
    let mut runs = "workload,gpu,sm_active,memory_used_mib,profile,duration_s,scheduler,partition,submitted_at,started_at\n".to_string();
    for day in 1..=3 {
        let job =
            |what: &str| format!("{what},full,3600,slurm,gpu,2026-03-0{day},2026-03-0{day}\n");
        runs += &job("ann/sweep,A100-80GB,0.05,15000").repeat(6);
        runs += &job("ed/tiny,A100-80GB,0.01,900");
        runs += &job("bob/busy,A30,0.95,900");
    }
    let desk = Desk::new();
    desk.write("site.txt", site).write("runs.csv", runs);
    desk
}

const PLAN_TO_FREE: &str = "plan runs.csv --nodes site.txt --gpu-type a100=A100-80GB";

#[test]
fn a_gpu_is_needed_if_a_line_to_paste_leads_only_to_it() {
    let plan = desk_with_gpus_to_free().json(PLAN_TO_FREE);
    let find = |list: &str, key: &str, name: &str| {
        let mut all = plan[list].as_array().unwrap().iter();
        all.find(|entry| entry[key] == name).unwrap().clone()
    };
    let line = find("request_changes", "workload", "ed/tiny")["requests"][0]["text"].to_string();
    assert!(line.contains("--partition=mig"), "{line}");
    let gpu = &find("nodes", "name", "m1")["gpus"][0];
    assert_eq!(gpu["not_needed"], false);
    assert!(!gpu.to_string().contains("spare"), "{gpu}");
    assert!(
        plan["notes"].to_string().contains("keeps 1 GPU more"),
        "{}",
        plan["notes"]
    );
}

#[test]
fn a_plan_for_one_model_does_not_wait_for_the_moves_on_another() {
    let plan = desk_with_gpus_to_free().json(&format!("{PLAN_TO_FREE} --gpu A30"));
    assert_eq!(
        plan["verdict"],
        "No GPU needs to be cut, and you can free 1."
    );
}
