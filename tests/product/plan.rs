//! `migtune plan` and `/plan`.

use serde_json::{Value, json};

use crate::{
    recommend::assert_golden,
    support::{Desk, drained, node::Node, repository, rows, shared},
};

fn gpus(plan: &Value) -> Vec<&Value> {
    plan["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|node| node["gpus"].as_array().unwrap())
        .collect()
}

/// Each GPU as its instances' compute slices in order, or `off`.
pub fn cuts(plan: &Value) -> Vec<String> {
    let cut = |gpu: &Value| {
        gpu["instances"]
            .as_array()
            .unwrap()
            .iter()
            .map(|instance| &instance["profile"].as_str().unwrap()[..1])
            .collect()
    };
    gpus(plan)
        .into_iter()
        .map(|gpu| {
            if gpu["mig_enabled"] == true {
                cut(gpu)
            } else {
                "off".into()
            }
        })
        .collect()
}

/// A plan's `notes` or `cautions`, one on each line, to compare with a golden file.
pub fn sentences(list: &Value) -> String {
    let list = list.as_array().unwrap();
    list.iter()
        .map(|sentence| format!("{}\n", sentence.as_str().unwrap()))
        .collect()
}

pub fn example_plan() -> String {
    format!(
        "plan {} --nodes {} --moves all",
        repository("examples/synthetic-cluster.csv"),
        repository("examples/nodes.yaml")
    )
}

#[test]
fn kits_batch_ends_as_published() {
    let [runs, queue] =
        ["trainings", "queue"].map(|name| repository(&format!("examples/kit-{name}.csv")));
    let plan = Desk::new().json(&format!("plan {runs} --queue {queue} --gpus 8"));
    assert_eq!(cuts(&plan), ["1111111"; 8]);
    assert_eq!(plan["optimal"], true);
    for (field, published) in [
        ("finish_s", 77.0 * 60.0),
        ("finish_on_whole_gpus_s", 594.0 * 60.0),
    ] {
        assert!(
            (plan["queue"][field].as_f64().unwrap() / published - 1.0).abs() < 0.01,
            "{plan}"
        );
    }
}

#[test]
fn a_queue_names_jobs_that_fit_nowhere_and_refuses_those_on_several_instances() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s,gpu_count\nslow,A30,full,1000,1\nwide,A30,1g.6gb,100,4\n",
    );
    desk.write("slow.csv", "workload,count\nslow,1\n")
        .write("wide.csv", "workload,count\nwide,4\n");
    let plan = desk.json("plan runs.csv --queue slow.csv --gpus 1 --target 10m");
    assert_eq!(
        plan["queue"]["split"],
        json!([{"workload": "slow", "gpu": "A30", "profile": "full", "jobs": 1}])
    );
    assert_golden(
        "plan.notes-of-a-job-that-fits-nowhere.txt",
        &sentences(&plan["notes"]),
    );

    let error = desk.fails(1, "plan runs.csv --queue wide.csv --gpus 1");
    assert!(error.contains("\"wide\""), "{error}");
}

#[test]
fn it_changes_few_and_idle_gpus_and_its_result_needs_no_change() {
    let desk = Desk::new();
    desk.write("nodes.yaml", "nodes:\n- {name: a, gpu: A100-40GB, gpus: [{busy: true}, {instances: [3g.20gb, 3g.20gb], busy: true}]}\n- {name: b, gpu: A100-40GB, count: 2}");
    let plan = desk.json("plan --nodes nodes.yaml --demand 3g.20gb=2,1g.5gb=3");
    assert_eq!(cuts(&plan).join(" "), "off 33 1111111 off");
    assert_eq!(drained(&plan), json!(["b"]));
    assert_eq!(plan["mig_strategy"], "mixed");
    let again = desk
        .write("plan.json", plan.to_string())
        .json("plan --nodes plan.json --demand 3g.20gb=2,1g.5gb=3");
    assert_eq!(again["gpus_changed"], 0);
    assert_eq!(cuts(&again), cuts(&plan));
}

#[test]
fn strategy_reserve_profiles_and_cpus_shape_the_plan() {
    let desk = Desk::new();
    let plan = |flags: &str| desk.json(&format!("plan --gpu A100-40GB {flags}"));
    desk.write(
        "two.yaml",
        "nodes: [{name: a, count: 2}, {name: b, count: 2}]",
    );
    let single = plan("--demand 3g.20gb=1,1g.5gb=1 --strategy single --nodes two.yaml");
    assert_eq!(cuts(&single).join(" "), "1111111 1111111 33 33");
    assert_eq!(single["mig_strategy"], "single");
    assert_eq!(
        cuts(&plan("--demand 4g.20gb=1 --profiles 4g.20gb,1g.5gb")),
        ["4111"]
    );
    let short = plan("--demand 4g.20gb=3 --gpus 2 --reserve 1");
    assert_eq!(short["unplaced"][0]["count"], 2);
    assert_eq!(short["more_gpus_needed"], 2);
    assert_eq!(short["gpus_reserved"], 1);
    assert_eq!(
        cuts(&plan("--demand 1g.5gb=14 --gpus 2 --reserve 1")),
        ["1111111", "off"]
    );
    desk.write(
        "nodes.yaml",
        "nodes: [{name: a, count: 2, cpus: 4, memory: 64GiB}]",
    );
    let fed = plan("--demand 1g.5gb=7 --nodes nodes.yaml");
    assert_eq!(cuts(&fed).concat().len(), 4);
    assert_eq!(fed["unplaced"][0]["count"], 3);
}

#[test]
fn every_job_that_still_runs_gets_a_slice() {
    for duration in ["", "86400"] {
        let young = format!("nb,A30,1g.6gb,running,2026-12-01,{duration}\n").repeat(11);
        let runs = format!(
            "workload,gpu,profile,outcome,started_at,duration_s\nnb,A30,1g.6gb,running,2025-12-02,31536000\n{young}"
        );
        assert_eq!(
            Desk::new().write("runs.csv", runs).json("plan runs.csv")["gpus_used"],
            3,
            "{duration}"
        );
    }
}

#[test]
fn a_queue_says_what_each_job_must_ask_for() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s\na,A30,full,100\na,A30,2g.12gb,100\nb,A30,full,100\n",
    );
    let plan = desk
        .write("queue.csv", "workload,count\na,7\nb,2\n")
        .json("plan runs.csv --queue queue.csv --gpus 2");
    let parts = plan["queue"]["split"].as_array().unwrap().iter();
    let parts: Vec<_> = parts
        .map(|part| {
            format!("{} {} {}", part["workload"], part["profile"], part["jobs"]).replace('"', "")
        })
        .collect();
    assert_eq!(plan["queue"]["finish_s"].as_f64(), Some(300.0));
    assert_eq!(parts.join(", "), "a 2g.12gb 6, a full 1, b full 2");
}

#[test]
fn a_mixed_fleet_takes_each_models_own_demand() {
    let desk = Desk::new();
    let nodes = repository("examples/nodes.yaml");
    assert!(
        desk.fails(2, &format!("plan --nodes {nodes} --demand 1g.10gb=2"))
            .contains("A100-80GB:1g.10gb")
    );
    let plan = desk.json(&format!(
        "plan --nodes {nodes} --demand A100-80GB:1g.10gb=2,H100-SXM-80GB:3g.40gb=3"
    ));
    assert_eq!(plan["gpus_used"], 3);
    assert_eq!(drained(&plan), json!(["h100-1"]));
    for (nodes, cause) in [
        (
            "[{name: a, gpu: A100-40GB, gpus: [{instances: [4g.20gb, 4g.20gb]}]}]",
            "4g.20gb, 4g.20gb",
        ),
        ("[{name: a, gpu: A30, count: 1, cpu: 4}]", "cpu"),
    ] {
        assert!(
            desk.write("n.yaml", format!("nodes: {nodes}"))
                .fails(1, "plan --nodes n.yaml --demand full=1")
                .contains(cause)
        );
    }
    assert!(
        desk.fails(1, "plan --gpu GB300 --demand 1g.35gb=1")
            .contains("1g.35gb")
    );
}

#[test]
fn the_replay_shows_a_gain_or_says_to_keep_what_is_there() {
    let desk = Desk::new();
    let history = |sm: f64| {
        let runs: String = (0..14)
            .map(|n| {
                format!(
                    "w,A100-40GB,full,3600,{sm},900,2026-03-01T0{}:00:00Z\n",
                    n / 7 * 4
                )
            })
            .collect();
        format!("workload,gpu,profile,duration_s,sm_active,memory_used_mib,started_at\n{runs}")
    };
    let plan = desk
        .write("light.csv", history(0.005))
        .write("prices.yaml", "default: 2")
        .json("plan light.csv --gpus 2 --prices prices.yaml");
    let replay = &plan["replay"];
    assert_eq!(cuts(&plan).join(" "), "1111111 off");
    assert_eq!(replay["advice"], "keep", "the nodes are made up");
    assert_eq!(replay["today"]["cost"], 28.0);
    let wait = |layout: &str| replay[layout]["mean_wait_s"].as_f64().unwrap();
    assert_eq!(wait("proposal"), 0.0);
    assert_eq!(wait("today"), 3600.0 * 9.0 / 7.0);
    assert!(
        wait("proposal_with_old_requests") > wait("today"),
        "{replay}"
    );
    assert_eq!(plan["request_changes"][0]["to"], json!(["1g.5gb", "full"]));

    let plan = desk
        .write("heavy.csv", history(0.9))
        .json("plan heavy.csv --gpus 7");
    assert_eq!(plan["replay"]["advice"], "keep");
    assert_eq!(plan["gpus_changed"], 0);
}

#[test]
fn each_format_matches_its_golden_file() {
    // A copy, since a plan says how old its listing's file is.
    let desk = Desk::new();
    let nodes = repository("examples/nodes.yaml");
    desk.write("nodes.yaml", std::fs::read(&nodes).unwrap());
    let plan = example_plan().replace(&nodes, "nodes.yaml");
    for format in ["table", "mig-parted", "gpu-operator", "nvidia-smi", "slurm"] {
        assert_golden(
            &format!("plan.{format}.txt"),
            &desk.ok(&format!("{plan} --output {format}")),
        );
    }
}

#[test]
fn mig_parted_lists_every_gpu_once_with_no_zero_count() {
    let text =
        Desk::new().ok("plan --gpu A100-40GB --gpus 8 --demand 1g.5gb+me=1,2g.10gb=4,3g.20gb=3 --output mig-parted");
    let file: Value = serde_saphyr::from_str(&text).unwrap();
    let (name, entries) = file["mig-configs"]
        .as_object()
        .unwrap()
        .iter()
        .find(|(name, _)| *name != "all-disabled")
        .unwrap();
    assert!(name.len() <= 63);
    assert!(name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'));
    assert_eq!(file["version"], "v1");
    let mut devices = Vec::new();
    for entry in entries.as_array().unwrap() {
        let keys = entry.as_object().unwrap().len();
        if entry["mig-enabled"] == true {
            assert_eq!(keys, 3, "{entry}");
            let counts = entry["mig-devices"].as_object().unwrap();
            assert!(!counts.is_empty(), "{entry}");
            assert!(
                counts.values().all(|count| count.as_u64().unwrap() > 0),
                "{entry}"
            );
        } else {
            assert_eq!(keys, 2, "{entry}");
            assert_eq!(entry.get("mig-devices"), None);
        }
        devices.extend(
            entry["devices"]
                .as_array()
                .unwrap()
                .iter()
                .map(|index| index.as_u64().unwrap()),
        );
    }
    devices.sort();
    assert_eq!(devices, (0..8).collect::<Vec<_>>());
}

/// A stand-in that prints each change. The file `pids.N` has the processes on GPU N.
const ECHOING_NVIDIA_SMI: &str = "#!/bin/sh\ncase $3 in --query*) [ ! -e pids.$2 ] || cat pids.$2 ;; -q) echo 'Minor Number : 250' ;; *) echo \"$@\" ;; esac";

#[test]
fn the_script_stops_migtunes_units_and_refuses_a_gpu_that_is_held() {
    let desk = Desk::new();
    let systemctl = "#!/bin/sh\nif [ $1 = is-active ]; then [ $3 = migtune-exporter.service ]; else echo \"$@\"; fi";
    desk.write("bin/nvidia-smi", ECHOING_NVIDIA_SMI)
        .write("bin/systemctl", systemctl)
        .run("chmod -R +x bin");
    desk.write("nodes.yaml", "nodes: [{name: n, gpu: A30, count: 2}]");
    desk.write(
        "cut.sh",
        desk.ok("plan --nodes nodes.yaml --demand 2g.12gb=2 --output nvidia-smi"),
    );
    let run = || desk.run("env PATH=bin:/usr/bin:/bin sh -c 'sh cut.sh n 2>&1; echo $?'");
    let stop = "stop migtune-exporter.service\n";
    let start = "start migtune-exporter.service\n";

    desk.write("pids.1", "99999999\n");
    assert_eq!(
        run(),
        format!("{stop}-i 0 -mig 1\nmig -i 0 -cgi 2g.12gb:0,2g.12gb:2 -C\n{start}0\n")
    );
    desk.write("pids.0", "99999999\n");
    let refusal = "nothing was changed, because these processes hold GPU 0:\n  99999999 \n";
    assert_eq!(run(), format!("{stop}{refusal}{start}1\n"));
    desk.write("bin/nvidia-smi", "#!/bin/sh\necho \"$@\"; exit 9")
        .run("chmod +x bin/nvidia-smi");
    assert_eq!(run(), format!("{stop}{start}9\n"));
}

#[test]
fn a_nodes_name_stays_text() {
    let desk = Desk::new();
    let name = "a'; touch owned; echo \"$(id)\" #*)";
    desk.write(
        "nodes.json",
        json!({"nodes": [{"name": name, "gpu": "A30", "count": 1}]}).to_string(),
    );
    let plan =
        |format: &str| format!("plan --nodes nodes.json --demand 2g.12gb=2 --output {format}");
    desk.write("bin/nvidia-smi", ECHOING_NVIDIA_SMI)
        .write("cut.sh", desk.ok(&plan("nvidia-smi")))
        .run("chmod +x bin/nvidia-smi");
    let ran = desk.run(&format!(
        "env PATH=bin:/usr/bin:/bin sh cut.sh {}",
        shlex::try_quote(name).unwrap()
    ));
    assert_eq!(
        ran, "-i 0 -mig 1\nmig -i 0 -cgi 2g.12gb:0,2g.12gb:2 -C\n",
        "{ran}"
    );
    assert!(!desk.path("owned").exists(), "{ran}");
    let config_map = desk.ok(&plan("gpu-operator"));
    let label = config_map
        .lines()
        .find(|line| line.contains("kubectl label"))
        .unwrap();
    assert_eq!(shlex::split(&label[1..]).unwrap()[4], name);
    assert_eq!(
        serde_saphyr::from_str::<Value>(&config_map).unwrap()["kind"],
        "ConfigMap"
    );
    let error = desk.fails(1, &plan("slurm"));
    assert!(error.contains("touch owned"), "{error}");
}

#[test]
fn the_script_leaves_an_unchanged_node_alone_either_way() {
    let desk = Desk::new();
    desk.write(
        "nodes.yaml",
        "nodes: [{name: n, gpu: A30, count: 1}, {name: m, gpu: A100-40GB, count: 1}]",
    );
    let write_script = |demand: &str| {
        let script = desk.ok(&format!(
            "plan --nodes nodes.yaml --demand {demand} --output nvidia-smi"
        ));
        desk.write("cut.sh", script);
    };
    write_script("full=1 --gpu A30");
    assert_eq!(desk.run("sh cut.sh n"), "the plan changes no node\n");
    write_script("1g.5gb=1");
    for arguments in ["n", "n back"] {
        assert_eq!(
            desk.run(&format!("sh -c 'sh cut.sh {arguments} 2>&1; echo $?'")),
            "nothing was changed: give the name of a node that the plan changes\n1\n"
        );
    }
}

#[test]
fn the_server_plans_a_demand_or_its_history_on_the_node_that_it_sees() {
    let node = Node::new(&crate::recording::scenario(&[]));
    let server = crate::support::Server::migtune_with_token(node.migtune("serve"));
    let posted = server.post(
        "/plan",
        json!({"gpu": "A30", "demand": {"1g.6gb": 5}}).to_string(),
    );
    assert_eq!(posted, (200, node.json("plan --gpu A30 --demand 1g.6gb=5")));
    assert_eq!(
        [
            server.post("/plan", "{}").0,
            server.get("/plan?nodes=x").0,
            server.get("/plan").0
        ],
        [400, 400, 404]
    );
    server.post(
        "/runs",
        "workload,gpu,profile,duration_s\nw,H100-SXM-80GB,1g.10gb,60",
    );
    let plan = crate::support::eventually("the fleet", || {
        Some(server.get("/plan").1).filter(|plan| gpus(plan).len() == 4)
    });
    assert_eq!(cuts(&plan).join(" "), "off off off 1");
    assert_eq!(plan["gpus_changed"], 0);
}

/// The trace has no measurements, so a pod's requested part of a GPU stands in for its activity and memory.
#[test]
#[ignore = "needs ../shared"]
fn shared_trace_replays_with_every_job_started() {
    let pods =
        rows(&std::fs::read_to_string(shared("data/traces/alibaba_2023_gpu_pods.csv")).unwrap());
    let runs = pods
        .iter()
        .filter(|pod| !pod["scheduled_time"].is_empty())
        .map(|pod| {
            let [start, end, milli] = ["scheduled_time", "deletion_time", "gpu_milli"]
                .map(|column| crate::support::number(pod, column));
            format!(
                "m{milli}x{0},A100-80GB,full,{0},{1},{2},{3},{4},running\n",
                pod["num_gpu"],
                1.7e9 + start,
                (end - start).max(1.0),
                milli / 4000.0,
                milli * 40.0
            )
        });
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        format!(
            "workload,gpu,profile,gpu_count,started_at,duration_s,sm_active,memory_used_mib,outcome\n{}",
            runs.collect::<String>()
        ),
    );
    let plan = desk.json("plan runs.csv --since 2023-01-01 --max-slowdown 2");
    let today = &plan["replay"]["today"];
    let proposal = &plan["replay"]["proposal"];
    assert_eq!(proposal["jobs"], 6203);
    assert_eq!(proposal["jobs_stranded"], 0);
    // The assumed fleet covers 95% of the time, which is too small for some jobs until its GPUs are cut.
    let figure = |layout: &Value, name: &str| layout[name].as_f64().unwrap();
    assert!(figure(today, "jobs_stranded") > 0.0, "{today}");
    assert!(
        figure(proposal, "gpus") <= figure(today, "gpus"),
        "{proposal}\n{today}"
    );
    assert!(
        figure(proposal, "gpu_hours") < figure(today, "gpu_hours"),
        "{proposal}\n{today}"
    );
}
