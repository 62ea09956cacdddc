//! What a reader cannot settle stays unknown, and what it can is not guessed. All inputs are made up.

use serde_json::{Value, json};

use crate::{
    policy::reason,
    recommend::{candidate, find},
    site::{desk, job, lines_to_paste},
    sources::{column, imported},
    support::{Desk, client},
};

const SACCT: &str =
    "JobIDRaw|User|State|Start|ElapsedRaw|NodeList|AllocTRES|TRESUsageInMax|JobName\n";
const START: i64 = 1_772_409_600;

/// A job of an hour, and its step.
fn accounted(id: i64, node: &str, tres: &str, usage: &str, name: &str) -> String {
    let start = START + 4000 * id;
    format!(
        "{id}|ann|COMPLETED|{start}|3600|{node}|{tres}||{name}\n\
         {id}.batch||COMPLETED|{start}|3600|{node}|{tres}|{usage}|batch\n"
    )
}

fn warnings(desk: &Desk, arguments: &str) -> String {
    let output = desk
        .program(&format!("migtune {arguments}"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn an_impossible_reading_is_left_out_with_a_warning() {
    let jobs = [
        accounted(
            1,
            "n",
            "gres/gpu:a30=1",
            "gres/gpumem=900M,gres/gpuutil=4294967294",
            "a",
        ),
        accounted(
            2,
            "n",
            "gres/gpu:a30=1",
            "gres/gpumem=16777215T,gres/gpuutil=7",
            "b",
        ),
        accounted(3, "n", "gres/gpu:a30=4000000000", "", "c"),
    ];
    let desk = Desk::new();
    assert!(
        warnings(
            desk.write("s", SACCT.to_string() + &jobs.concat()),
            "import s --history h.db"
        )
        .contains("3 jobs")
    );
    let columns = [
        "profile",
        "gpu_count",
        "memory_used_mib",
        "gr_engine_active",
    ];
    let read: Vec<_> = desk
        .runs("h.db")
        .iter()
        .map(|run| columns.map(|name| run[name].as_str()).join(","))
        .collect();
    assert_eq!(read, ["full,,900,", "full,,,0.07", "unknown,,,"]);
}

#[test]
fn an_untyped_job_had_a_whole_gpu_only_if_its_node_has_no_slices() {
    let profile_on = |node| {
        let sacct = SACCT.to_string()
            + &accounted(1, node, "gres/gpu=1", "gres/gpumem=0,gres/gpuutil=0", "fit");
        imported(&desk(&[]), &sacct, "--nodes slurm.txt")[0]["profile"].clone()
    };
    assert_eq!(["gpu01", "gpu[01-02]"].map(profile_on), ["full"; 2]);
    assert_eq!(
        ["lab01", "mig01", "gpu[01,02],mig01", "gone"].map(profile_on),
        ["unknown"; 4]
    );
}

#[test]
fn without_a_listing_other_jobs_show_that_a_node_has_slices_and_utilisation_shows_a_whole_gpu() {
    let jobs = [
        accounted(1, "n", "gres/gpu=1,gres/gpu:1g.6gb=1", "", "a"),
        accounted(2, "n", "gres/gpu=1", "gres/gpumem=0,gres/gpuutil=0", "b"),
        accounted(
            3,
            "n",
            "gres/gpu=1",
            "gres/gpumem=900M,gres/gpuutil=40",
            "c",
        ),
    ];
    let rows = imported(
        &Desk::new(),
        &(SACCT.to_string() + &jobs.concat()),
        "--gpu A30",
    );
    assert_eq!(
        [
            &rows[0]["profile"],
            &rows[1]["profile"],
            &rows[2]["profile"]
        ],
        ["1g.6gb", "unknown", "full"]
    );
}

#[test]
fn a_recut_changes_no_stored_job() {
    let desk = desk(&[]);
    let sacct = SACCT.to_string()
        + &(1..=10)
            .map(|id| accounted(id, "gpu01", "gres/gpu=1", "", "fit"))
            .collect::<String>();
    let before = imported(&desk, &sacct, "--nodes slurm.txt");
    assert_eq!(column(&before, "profile"), ["full"; 10]);
    desk.write(
        "slurm.txt",
        desk.read("slurm.txt")
            .replace("gpu:a100:4(S:0-1)", "gpu:a100:3,gpu:1g.10gb:7"),
    );
    assert_eq!(imported(&desk, &sacct, "--nodes slurm.txt"), before);
}

#[test]
fn runs_that_cannot_be_read_do_not_leave_the_light_ones_to_decide() {
    let advice_beside = |usage: &str| {
        let light = (1..=8).map(|id| {
            accounted(
                id,
                "n",
                "gres/gpu:a30=1",
                "gres/gpumem=900M,gres/gpuutil=3",
                "fit",
            )
        });
        let others = (9..=10).map(|id| accounted(id, "n", "gres/gpu:a30=1", usage, "fit"));
        let desk = Desk::new();
        desk.write(
            "s",
            SACCT.to_string() + &light.chain(others).collect::<String>(),
        );
        desk.json("recommend s")["recommendations"][0].clone()
    };
    let all_read = advice_beside("gres/gpumem=900M,gres/gpuutil=3");
    assert_eq!(all_read["verdict"], "shrink");
    assert_eq!(reason(&all_read, "unread-runs"), None);
    for impossible in [
        "gres/gpumem=900M,gres/gpuutil=130",
        "gres/gpumem=60G,gres/gpuutil=3",
    ] {
        let advice = advice_beside(impossible);
        assert_eq!(advice["verdict"], "keep", "{impossible}");
        assert!(reason(&advice, "unread-runs").is_some(), "{advice}");
    }
}

#[test]
fn a_type_is_no_whole_gpu_if_its_name_or_its_count_says_otherwise() {
    let offer = |gres: &str, flags: &str| {
        let node = format!(
            "NodeName=n CPUTot=64 AvailableFeatures=a100-80gb ActiveFeatures=a100-80gb Gres=gpu:{gres} State=IDLE\n"
        );
        Desk::new()
            .write("n.txt", node)
            .json(&format!("site --nodes n.txt {flags}"))["offers"][0]
            .clone()
    };
    for gres in ["a100_10gb:7", "a100_1g:7", "a100mig:7", "a100_small:28"] {
        let unsettled = offer(gres, "");
        assert!(unsettled["profile"].is_null(), "{unsettled}");
        assert!(unsettled.to_string().contains("--gpu-type"), "{unsettled}");
    }
    assert_eq!(offer("a100_80gb:16", "")["profile"], "full");
    assert_eq!(
        offer("a100_small:28", "--gpu-type a100_small=A100-80GB:1g.10gb")["profile"],
        "1g.10gb"
    );
    let sacct = SACCT.to_string() + &accounted(1, "n", "gres/gpu:a100_1g=1", "", "fit");
    assert_eq!(
        imported(&Desk::new(), &sacct, "--gpu A100-80GB")[0]["profile"],
        "unknown"
    );
}

#[test]
fn two_users_jobs_with_one_id_stay_two() {
    let desk = Desk::new();
    let of_ann = SACCT.to_string() + &accounted(1, "n", "gres/gpu:a30=1", "", "fit");
    for sacct in [&of_ann, &of_ann.replace("|ann|", "|bob|"), &of_ann] {
        imported(&desk, sacct, "");
    }
    assert_eq!(
        column(&desk.runs("h.db"), "workload"),
        ["ann/fit", "bob/fit"]
    );
}

#[test]
fn every_output_names_the_flag_that_settles_a_type() {
    let desk = desk(&[job("ann/fit", "A100-80GB", 900, ",,,")]);
    let node =
        |name, gres| format!("NodeName={name} CPUTot=64 Gres={gres} State=IDLE Partitions=gpu\n");
    let nodes = node("whole", "gpu:a100_80gb:4")
        + &node("cut", "gpu:small:7")
        + &node("other", "gpu:h200:4");
    desk.write(
        "slurm.txt",
        nodes + "PartitionName=gpu Default=YES State=UP Nodes=ALL TotalNodes=3\n",
    );
    for command in ["recommend", "usage", "plan", "policy --for slurm"] {
        for output in ["", "--output json"] {
            let arguments = format!("{command} runs.csv --nodes slurm.txt {output}");
            let said = desk.ok(&arguments) + &warnings(&desk, &arguments);
            assert!(said.contains("--gpu-type small="), "{command}: {said}");
        }
    }
    // The unsettled devices may be the advised slice, so the advice must not say that the site has none.
    let report = desk.json("recommend runs.csv --nodes slurm.txt");
    let advice = find(&report, "ann/fit");
    assert!(reason(advice, "site-unsettled").is_some(), "{advice}");
    assert_eq!(reason(advice, "not-cut-yet"), None);

    desk.ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling --nodes slurm.txt");
    for page in [
        "/",
        "/workload?workload=ann/fit",
        "/usage.html",
        "/plan.html",
        "/policy.html",
        "/policy?for=slurm",
    ] {
        let html = client()
            .get(format!("{}{page}", server.url))
            .send()
            .unwrap()
            .text()
            .unwrap();
        assert!(html.contains("--gpu-type small="), "{page}");
    }
    let settled =
        desk.json("recommend runs.csv --nodes slurm.txt --gpu-type small=A100-80GB:1g.10gb");
    assert_eq!(settled["site"]["unsettled"], json!([]));
    let lines = lines_to_paste(find(&settled, "ann/fit"));
    assert_eq!(lines.lines().next(), Some("#SBATCH --gres=gpu:small:1"));
}

#[test]
fn hamis_replicas_are_not_gpus() {
    let count = |labels: Value, annotations: Value| {
        let node = json!({"kind": "Node", "metadata": {"name": "n", "labels": labels, "annotations": annotations},
            "status": {"allocatable": {"nvidia.com/gpu": "20"}}});
        let desk = Desk::new();
        desk.write("node.json", node.to_string())
            .json("site --nodes node.json --gpu A30")["offers"][0]["count"]
            .clone()
    };
    let register =
        "GPU-a,10,24576,100,NVIDIA-NVIDIA A30,0,true:GPU-b,10,24576,100,NVIDIA-NVIDIA A30,0,true:";
    assert_eq!(count(json!({"nvidia.com/gpu.count": "2"}), json!({})), 2);
    assert_eq!(
        count(json!({}), json!({"hami.io/node-nvidia-register": register})),
        2
    );
}

#[test]
fn a_cap_does_not_make_a_job_look_lighter_from_a_file_or_a_history() {
    let header = "workload,gpu,profile,duration_s,memory_used_mib,gr_engine_active,power_w\n";
    let profile_beside = |other_job: &str| {
        let desk = Desk::new();
        desk.write(
            "runs.csv",
            format!("{header}w,H200,full,7200,900,0.4,130\n{other_job}"),
        );
        desk.ok("import runs.csv --history h.db");
        let advised = |source| {
            desk.json(&format!("recommend {source} --workload w"))["recommendations"][0].clone()
        };
        assert_eq!(advised("runs.csv"), advised("--history h.db"));
        advised("runs.csv")["profile"].clone()
    };
    assert_eq!(
        profile_beside("busy,H200,full,7200,900,0.99,690"),
        "3g.71gb"
    );
    assert_eq!(profile_beside("capped,H200,full,7200,900,0.99,150"), "full");
    assert_eq!(profile_beside(""), "full");
}

fn class_ad(id: i64, own: Value) -> String {
    let mut ad = json!({"ClusterId": id, "ProcId": 0, "Owner": "ann", "Cmd": "fit", "RequestGPUs": 1,
        "GPUs_DeviceName": "NVIDIA A30", "JobCurrentStartDate": START + 100_000 * id});
    ad.as_object_mut()
        .unwrap()
        .extend(own.as_object().unwrap().clone());
    format!("{ad}\n")
}

#[test]
fn time_on_hold_is_no_part_of_a_job() {
    let removed_after_a_day = |id, mut own: Value| {
        own["JobStatus"] = json!(3);
        own["LastJobStatus"] = json!(5);
        own["EnteredCurrentStatus"] = json!(START + 100_000 * id + 86_400);
        class_ad(id, own)
    };
    let ads = [
        removed_after_a_day(1, json!({"LastRemoteWallClockTime": 600})),
        removed_after_a_day(2, json!({"RemoteWallClockTime": 700, "NumJobStarts": 1})),
        removed_after_a_day(3, json!({})),
        removed_after_a_day(4, json!({"RemoteWallClockTime": 800, "NumJobStarts": 2})),
    ];
    assert_eq!(
        column(&imported(&Desk::new(), &ads.concat(), ""), "duration_s"),
        ["", "600", "700", "800"]
    );
}

#[test]
fn work_that_was_thrown_away_is_held_but_does_not_lengthen_the_job() {
    for committed_s in [7200, 10_800] {
        let evicted_once = |id| {
            let start = START + 100_000 * id;
            let own = json!({"JobStatus": 4, "ExitCode": 0, "NumJobStarts": 2, "JobStartDate": start - 4000,
                "CompletionDate": start + 7200, "RemoteWallClockTime": 10_800, "CommittedTime": committed_s});
            class_ad(id, own)
        };
        let desk = Desk::new();
        desk.write("ads.json", (1..=2).map(evicted_once).collect::<String>());
        let report = desk.json("recommend ads.json --target 1d");
        let whole = candidate(&report["recommendations"][0], "full");
        assert_eq!(
            whole["estimate"].as_f64().unwrap().round(),
            f64::from(committed_s)
        );
        assert_eq!(desk.json("usage ads.json")["total"]["held_gpu_hours"], 6.0);
    }
}

#[test]
fn a_requeued_attempt_in_saccts_json_is_a_disruption() {
    let job = json!({"job_id": 1, "user": "ann", "name": "fit", "cluster": "east", "state": {"current": ["PENDING", "REQUEUED"]},
        "time": {"start": START, "elapsed": 600}, "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 1}]}});
    let rows = imported(
        &Desk::new(),
        &json!({"meta": {}, "jobs": [job]}).to_string(),
        "--gpu A30",
    );
    assert_eq!(
        [&rows[0]["disrupted"], &rows[0]["cluster"]],
        ["true", "east"]
    );
}

#[test]
fn a_format_is_told_from_its_header_and_never_from_its_data() {
    for name in [
        "workload",
        "utilization.gpu [%]",
        "Inferences/Second",
        "x,workload,gpu",
    ] {
        let sacct = SACCT.to_string() + &accounted(1, "n", "gres/gpu:a30=1", "", name);
        assert_eq!(
            imported(&Desk::new(), &sacct, "")[0]["scheduler"],
            "slurm",
            "{name}"
        );
    }
    let desk = Desk::new();
    desk.write(
        "nodes.yaml",
        "# from: NodeName=n Gres=gpu:a30:1\nnodes: [{name: n, gpu: A30, count: 1}]",
    );
    assert_eq!(
        desk.json("site --nodes nodes.yaml")["offers"][0]["count"],
        1
    );
}

#[test]
fn a_stray_byte_refuses_nothing_and_gzip_is_named() {
    let desk = desk(&[]);
    let clean = desk.ok("site --nodes slurm.txt");
    desk.write(
        "stray.txt",
        [desk.read("slurm.txt").as_bytes(), b"   Comment=caf\xe9\n"].concat(),
    );
    assert_eq!(desk.ok("site --nodes stray.txt"), clean);
    desk.write("runs.csv", b"workload,gpu,profile\ncaf\xe9,A30,full\n");
    assert!(warnings(&desk, "recommend runs.csv").contains("not UTF-8"));

    let packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast())
        .finish()
        .unwrap();
    desk.write("packed", packed);
    for command in [
        "recommend packed",
        "site --nodes packed",
        "recommend runs.csv --targets packed",
    ] {
        assert!(desk.fails(1, command).contains("gzip"), "{command}");
    }
}

#[test]
fn indented_json_is_not_refused_for_its_number_of_lines() {
    let run = r#"{"workload": "w", "gpu": "A30", "profile": "full"}"#;
    let body = format!("[{run},{}{run}]", "\n".repeat(300_000));
    assert_eq!(
        Desk::new()
            .serve("serve --no-sampling")
            .post("/runs", body)
            .1["added"],
        2
    );
}
