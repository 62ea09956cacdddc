//! sacct's and condor_history's records. All but the last test's are made up.

use crate::{
    recommend::find,
    support::{Desk, repository, shared},
};

#[test]
fn a_control_character_in_a_gres_type_survives_an_export() {
    let desk = Desk::new();
    desk.write(
        "s",
        "JobID|Elapsed|AllocTRES\n1|00:10:00|gres/gpu:odd\u{1}card\u{1}=1\n",
    )
    .ok("import s --history a.db");
    desk.write("out.csv", desk.ok("history export --history a.db"))
        .ok("import out.csv --history b.db");
    assert_eq!(desk.runs("b.db")[0]["gpu"], "odd_card");
}

#[test]
fn sacct_as_json_or_with_a_latin_1_name_is_read() {
    let desk = Desk::new();
    let job = r#"{"job_id": 7, "name": "fit", "user": "u1", "state": {"current": ["COMPLETED"]},
        "time": {"start": 1772373600, "elapsed": 600, "limit": {"set": true, "infinite": false, "number": 60}},
        "tres": {"allocated": [{"type": "gres", "name": "gpu:a30", "count": 1.0}]}}"#;
    desk.write("s.json", format!(r#"{{"meta": {{}}, "jobs": [{job}]}}"#))
        .ok("import s.json --history a.db");
    let run = &desk.runs("a.db")[0];
    assert_eq!(
        ["gpu", "duration_s", "time_limit_s", "outcome"].map(|column| &run[column]),
        ["A30", "600", "3600", "ok"]
    );
    desk.write(
        "s",
        b"JobID|JobName|Elapsed|AllocTRES\n1|caf\xe9|00:10:00|gres/gpu:a30=1\n",
    )
    .ok("import s --history b.db");
    assert!(desk.runs("b.db")[0]["workload"].ends_with("caf\u{fffd}"));
}

#[test]
fn an_untyped_job_takes_its_model_from_its_node_and_has_none_if_that_is_retired() {
    let desk = Desk::new();
    desk.write(
        "site.txt",
        "NodeName=a1 CPUTot=8 Gres=gpu:a30:4 State=IDLE\nNodeName=h1 CPUTot=8 Gres=gpu:h100:4 State=IDLE\n",
    )
    .write(
        "jobs.txt",
        "JobID|JobName|Elapsed|NodeList|AllocTRES\n\
         1|a|01:00:00|a1|gres/gpu=1\n2|b|01:00:00|h1|gres/gpu=1\n3|c|01:00:00|old[1-2]|gres/gpu=2\n",
    );
    let import = "import jobs.txt --nodes site.txt --history h.db";
    for wrong_guess in ["", "--gpu A30"] {
        let said = desk.fails(1, &format!("{import} {wrong_guess}"));
        assert!(
            said.contains("job 2: ") && said.contains("--gpu-type h100="),
            "{said}"
        );
    }
    desk.ok(&format!("{import} --gpu-type h100=H100-SXM-80GB"));
    let runs = desk.runs("h.db");
    let models: Vec<_> = runs.iter().map(|run| &run["gpu"]).collect();
    assert_eq!(models, ["A30", "H100-SXM-80GB", "unknown"]);
}

#[test]
fn sacct_alone_gives_advice() {
    let desk = Desk::new();
    let example = repository("examples/synthetic-sacct.txt");
    assert!(
        desk.fails(1, &format!("recommend {example}"))
            .contains("--gpu-type a100=MODEL")
    );
    let report = desk.json(&format!("recommend {example} --gpu-type a100=A100-80GB"));
    let verdicts: Vec<_> = report["recommendations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|a| format!("{} {} {}", a["workload"], a["verdict"], a["profile"]).replace('"', ""))
        .collect();
    assert_eq!(
        verdicts,
        [
            "ann/sweep shrink 2g.20gb",
            "bob/pretrain keep full",
            "cy/a|b unsizable null",
            "di/infer keep 1g.10gb"
        ]
    );
    assert_eq!(find(&report, "ann/sweep")["peak_memory_mib"], 6144.0);
    assert_eq!(
        find(&report, "di/infer")["peak_memory_mib"],
        serde_json::Value::Null
    );
}

#[test]
fn the_schedulers_record_merges_with_a_recorded_run() {
    let desk = Desk::new();
    let seen = "workload,gpu,profile,scheduler,job_id,started_at,duration_s,outcome,sm_active,counter_source\n\
                slurm/job-9,A30,full,slurm,9,2026-03-01T14:00:30Z,540,unknown,0.1,gpm\n\
                ann/fit,A30,1g.6gb,htcondor,12.0,2026-03-01T14:00:30Z,540,unknown,0.2,gpm\n";
    let sacct = "JobID|JobName|User|State|Start|Elapsed|Timelimit|AllocTRES|\n9|md|ann|TIMEOUT|2026-03-01T15:00:00|00:10:00|10:00|gres/gpu=1|\n";
    let ads = r#"[{"ClusterId": 12, "ProcId": 0, "Owner": "ann", "Cmd": "/x/fit", "JobStatus": 4, "ExitCode": 0, "RequestGpus": 1,
                   "AssignedGPUs": "MIG-1", "JobCurrentStartDate": 1772373600, "CompletionDate": 1772374300, "GPUsAverageUsage": 0.9}
                  ,{"ClusterId": 13, "ProcId": 0, "Owner": "bob", "JobBatchName": "dag+7", "JobStatus": 4, "ExitCode": 1, "RequestGPUs": 1,
                    "JobCurrentStartDate": 1772373600, "CompletionDate": 1772373660, "GPUsAverageUsage": 0.5, "GPUsMemoryUsage": 900}
                  ,{"ClusterId": 14, "ProcId": 0, "Owner": "cpu", "JobStatus": 4, "JobCurrentStartDate": 1772373600}]"#;
    desk.write("seen.csv", seen)
        .write("sacct.txt", sacct)
        .write("ads.json", ads);
    desk.run(&format!(
        "env TZ=CET-1 {} import sacct.txt seen.csv ads.json --gpu A30 --history h.db",
        crate::support::BINARY
    ));
    let columns = [
        "workload",
        "profile",
        "outcome",
        "duration_s",
        "time_limit_s",
        "sm_active",
        "gr_engine_active",
    ];
    let facts: Vec<_> = desk
        .runs("h.db")
        .iter()
        .map(|run| columns.map(|column| run[column].as_str()).join(","))
        .collect();
    assert_eq!(
        facts,
        [
            "ann/fit,1g.6gb,ok,700,,0.2,",
            "ann/md,full,timeout,600,600,0.1,",
            "bob/dag,full,failed,60,,,0.5"
        ]
    );
}

#[test]
#[ignore = "needs ../shared"]
fn shared_sacct_captures_are_read_once_they_have_a_header() {
    let desk = Desk::new();
    let capture = |name: &str| {
        std::fs::read_to_string(shared(&format!("data/captures/sacct/{name}.txt"))).unwrap()
    };
    assert!(
        desk.write("s", capture("mig-h100-alloc"))
            .fails(1, "recommend s")
            .contains("--parsable2 --format JobIDRaw")
    );
    let report = desk
        .write(
            "s",
            format!(
                "JobID|JobName|State|Elapsed|AllocCPUS|TotalCPU|AllocTRES\n{}",
                capture("mig-h100-alloc")
            ),
        )
        .json("recommend s");
    let advice = find(&report, "slurm/job_a");
    assert_eq!(report["recommendations"].as_array().unwrap().len(), 1);
    assert_eq!(advice["candidates"][0]["estimate"].as_f64(), Some(1896.0));
    for name in ["usage-in-max", "usage-in-ave-noconvert"] {
        let steps = capture(name).replace("|\n", "|gres/gpu=1\n");
        let report = desk
            .write("s", format!("JobID|TRESUsageInMax|AllocTRES\n{steps}"))
            .json("recommend s --gpu A100-40GB");
        assert_eq!(report["recommendations"][0]["peak_memory_mib"], 38888.0);
    }
}
