//! Jobs that use only some of their GPUs, and services with too many replicas. All runs are made up.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::{
    claims::released_histories::{RELEASES, desk_with_history_of},
    sources::{column, imported},
    support::{Desk, repository},
};

const MARCH: i64 = 1_772_409_600;
const DAY: i64 = 86_400;
const HEADER: &str = "workload,gpu,profile,scheduler,outcome,started_at,duration_s,gr_engine_active,memory_used_mib,gpu_count,device_readings,node\n";
const ONE_OF_FOUR: &str = "0.8/0/30000 0/1/0 0/1/0 0/1/0";
const ALL_FOUR: &str = "0.8/0/30000 0.8/0/30000 0.8/0/30000 0.8/0/30000";

/// A busy job of ten hours that completed, on this day of March.
fn job(day: i64, gpus: u32, readings: &str) -> String {
    let start = MARCH + day * DAY;
    format!("ann/fit,A100-80GB,full,slurm,ok,{start},36000,0.8,30000,{gpus},{readings},n1\n")
}

fn advice(rows: &[String]) -> Value {
    let desk = Desk::new();
    desk.write("runs.csv", HEADER.to_string() + &rows.concat());
    desk.json("recommend runs.csv")["recommendations"][0].take()
}

/// The Action, the GPUs to ask for, and the GPU-hours that this frees.
fn gist(rows: &[String]) -> Value {
    let advice = advice(rows);
    json!([advice["action"], advice["gpus_needed"], advice["gpu_hours"]])
}

#[test]
fn the_action_names_the_most_that_any_job_used_and_frees_exactly_the_rest() {
    let two_of_four = "0.8/0/30000 0.3/0/9000 0/1/0 0/1/416";
    let rows = [job(1, 4, ONE_OF_FOUR), job(2, 4, two_of_four)];
    assert_eq!(gist(&rows), json!(["fewer-gpus", 2, 40.0]));
    let advice = advice(&rows);
    assert_eq!(advice["requests"][0]["text"], "#SBATCH --gres=gpu:a100:2");
    assert_eq!(advice["verdict"], "unsizable");
    assert_eq!(advice["savings"]["gpu_hours_idle"], 50.0);
    assert_eq!(advice["activity"], 0.2375);
}

#[test]
fn no_gpu_is_taken_from_a_workload_that_may_need_it() {
    let keep = json!(["keep", null, null]);
    let unread_gpu = "0.8/0/30000 //0 //0 //0";
    let short = job(1, 4, ONE_OF_FOUR).replace(",36000,", ",300,");
    let crashed_early = job(1, 4, ONE_OF_FOUR)
        .replace("ok", "failed")
        .replace(",36000,", ",1800,");
    let cases = [
        vec![job(1, 4, ALL_FOUR), job(2, 4, ONE_OF_FOUR)],
        vec![job(1, 4, unread_gpu)],
        // Only one node of two was read, and both its GPUs worked.
        vec![job(1, 4, "0.8/0/30000 0.8/0/30000")],
        vec![job(1, 4, ""), job(2, 4, ""), job(3, 4, ONE_OF_FOUR)],
        vec![job(1, 4, "").replace(",0.8,", ",0.03,")],
        vec![short],
        vec![crashed_early],
    ];
    for rows in cases {
        assert_eq!(gist(&rows), keep, "{rows:?}");
    }
}

#[test]
fn the_action_ends_once_the_owner_has_asked_for_fewer() {
    assert_eq!(
        gist(&[job(1, 1, ""), job(2, 4, ONE_OF_FOUR)]),
        json!(["fewer-gpus", 1, 30.0])
    );
    assert_eq!(gist(&[job(1, 4, ONE_OF_FOUR), job(2, 1, "")])[0], "keep");
    // A job that used all four over a month ago says nothing of today's.
    assert_eq!(
        gist(&[job(1, 4, ALL_FOUR), job(40, 4, ONE_OF_FOUR)]),
        json!(["fewer-gpus", 1, 30.0])
    );
}

#[test]
fn a_job_on_several_nodes_gets_a_line_that_counts_for_all_of_them() {
    let line = |readings| {
        let row = job(1, 4, readings).replace("n1", "n[1-2]");
        advice(&[row])["requests"][0]["text"].clone()
    };
    assert_eq!(
        line(ONE_OF_FOUR),
        "#SBATCH --gres=gpu:a100:1\n#SBATCH --nodes=1"
    );
    assert_eq!(line("0.8/0/1 0/1/0 0.8/0/1 0/1/0"), "#SBATCH --gpus=a100:2");
}

#[test]
fn a_job_that_used_one_gpu_is_sized_for_a_slice_but_left_alone_by_the_policy() {
    let light =
        |day| job(day, 4, "0.01/0/3000 0/1/0 0/1/0 0/1/0").replace(",0.8,30000,", ",0.01,3000,");
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        HEADER.to_string() + &[1, 2, 3].map(light).concat(),
    );
    let inputs = format!(
        "runs.csv --nodes {}",
        repository("examples/synthetic-scontrol.txt")
    );
    let advice = &desk.json(&format!("recommend {inputs}"))["recommendations"][0];
    assert_eq!(
        json!([
            advice["action"],
            advice["gpu_hours"],
            advice["verdict"],
            advice["profile"],
            advice["ask_for"]
        ]),
        json!(["fewer-gpus", 90.0, "shrink", "1g.10gb", null])
    );
    assert!(
        advice["how"]
            .as_str()
            .unwrap()
            .contains("also fit on a 1g.10gb")
    );
    let policy = desk.json(&format!("policy {inputs} --for slurm --mode apply"));
    assert_eq!(
        json!([policy["entries"], policy["standby"]]),
        json!([[], []])
    );
    assert!(
        desk.ok(&format!("usage {inputs} --note ann"))
            .contains("--gres=gpu:a100:1")
    );
}

#[test]
fn a_list_of_devices_that_cannot_be_right_is_refused() {
    let desk = Desk::new();
    for (row, cause) in [
        (job(1, 2, ONE_OF_FOUR), "has 4 devices, but gpu_count is 2"),
        (job(1, 2, "95 0"), "write ACTIVITY/IDLE/MIB"),
    ] {
        desk.write("runs.csv", HEADER.to_string() + &row);
        assert!(desk.fails(1, "recommend runs.csv").contains(cause), "{row}");
    }
}

const SACCT: &str = "JobIDRaw|User|State|Start|ElapsedRaw|NodeList|AllocTRES|TRESUsageInMax|TRESUsageInTot|AdminComment|JobName\n";

/// A job of five hours on four A100s. `summary` is jobstats', and `used` is what Slurm gathered.
fn sacct_job(id: i64, summary: &str, used: &str) -> String {
    let start = MARCH + id * DAY;
    let tres = "gres/gpu:a100_80gb=4,gres/gpu=4";
    format!(
        "{id}|u{id}|COMPLETED|{start}|18000|n1|{tres}|||{summary}|fit\n\
         {id}.batch||COMPLETED|{start}|18000|n1|{tres}|{used}|{used}||batch\n"
    )
}

/// jobstats' summary of one node, from each GPU's utilisation. Each has 10 GiB in use.
fn jobstats(percents: [Option<f64>; 4]) -> String {
    let by_gpu = |values: [Option<f64>; 4]| json!({"0": values[0], "1": values[1], "2": values[2], "3": values[3]});
    let gib = f64::from(1 << 30);
    let node = json!({
        "gpu_total_memory": by_gpu([Some(80.0 * gib); 4]),
        "gpu_used_memory": by_gpu([Some(10.0 * gib); 4]),
        "gpu_utilization": by_gpu(percents),
    });
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    write!(packer, "{}", json!({"nodes": {"n1": node}})).unwrap();
    format!("JS1:{}", BASE64_STANDARD.encode(packer.finish().unwrap()))
}

#[test]
fn jobstats_gives_each_gpus_readings_and_its_peak_beats_slurms_sum() {
    let summary = jobstats([Some(95.0), Some(0.0), Some(0.1), None]);
    let file = SACCT.to_string() + &sacct_job(1, &summary, "gres/gpumem=40G,gres/gpuutil=95");
    let rows = imported(&Desk::new(), &file, "");
    assert_eq!(
        column(&rows, "device_readings"),
        ["0.95//10240 0/1/10240 0.001//10240 //10240"]
    );
    assert_eq!(column(&rows, "memory_used_mib"), ["10240"]);
}

#[test]
fn a_job_whose_gpus_all_read_zero_is_idle_only_where_other_jobs_show_work() {
    let unused = sacct_job(1, &jobstats([Some(0.0); 4]), "");
    let working = sacct_job(2, &jobstats([Some(90.0); 4]), "");
    let idle = |jobs: String| {
        let desk = Desk::new();
        desk.write("jobs.txt", SACCT.to_string() + &jobs);
        desk.json("usage jobs.txt")["total"]["idle_gpu_hours"].take()
    };
    assert_eq!(idle(unused.clone() + &working), 20.0);
    assert_eq!(idle(unused), Value::Null);
}

#[test]
fn slurms_summed_memory_is_spread_only_over_the_gpus_that_it_must_have_filled() {
    for (sum, peak) in [("30G", "30720"), ("120G", "61440"), ("300G", "76800")] {
        let used = format!("gres/gpumem={sum},gres/gpuutil=96");
        let rows = imported(
            &Desk::new(),
            &(SACCT.to_string() + &sacct_job(1, "", &used)),
            "",
        );
        let read = [
            "memory_used_mib",
            "gr_engine_active",
            "profile",
            "device_readings",
        ];
        assert_eq!(
            read.map(|name| rows[0][name].as_str()),
            [peak, "0.24", "full", ""]
        );
    }
}

#[test]
fn a_log_of_nvidia_smi_keeps_each_gpu_that_the_job_took_memory_on() {
    let mut log = "timestamp, index, name, utilization.gpu [%], memory.used [MiB]\n".to_string();
    for minute in 0..20 {
        for (gpu, percent, mib) in [(0, 90, 70_000), (1, 0, 70_000), (2, 0, 4)] {
            log += &format!(
                "2026/03/02 10:{minute:02}:00.000, {gpu}, NVIDIA A100-SXM4-80GB, {percent} %, {mib} MiB\n"
            );
        }
    }
    let rows = imported(&Desk::new(), &log, "");
    assert_eq!(column(&rows, "device_readings"), ["0.9/0/70000 0/1/70000"]);
}

/// The Action for a service whose replicas each ran for a day, with so many idle hours and this load at their peak.
fn service(replicas: &[(u32, &str)]) -> Value {
    let mut table = "workload,gpu,profile,kind,outcome,job_id,started_at,duration_s,idle_s,gaps,gap_s,wakes,memory_used_mib,gr_engine_active\n".to_string();
    for (number, (idle_hours, load)) in replicas.iter().enumerate() {
        let idle_s = 3600 * idle_hours;
        let gaps = u32::from(idle_s > 0);
        table += &format!(
            "ml/serve,A100-80GB,full,service,running,ml/p{number},{MARCH},86400,{idle_s},{gaps},{idle_s},0,48000,{load}\n"
        );
    }
    let desk = Desk::new();
    let report = desk.write("runs.csv", table).json("recommend runs.csv");
    let advice = &report["recommendations"][0];
    json!([
        advice["action"],
        advice["replicas_needed"],
        advice["gpu_hours"],
        advice["requests"][0]["text"]
    ])
}

#[test]
fn a_service_that_is_never_idle_as_a_whole_keeps_the_replicas_that_its_peak_needs() {
    let one_always_works = |load| [(0, load), (20, load), (20, load), (20, load)];
    assert_eq!(
        service(&one_always_works("0.3")),
        json!(["fewer-gpus", 2, 48.0, "replicas: 2"])
    );
    assert_eq!(service(&one_always_works("0.9"))[0], "keep");
    assert_ne!(service(&one_always_works(""))[0], "fewer-gpus");
    assert_ne!(service(&one_always_works(""))[0], "release");
}

#[test]
fn a_service_is_released_only_for_the_time_in_which_all_its_replicas_must_have_been_idle() {
    assert_eq!(
        service(&[(20, "0.9"), (20, "0.9")]),
        json!(["release", null, 32.0, null])
    );
    assert_eq!(
        service(&[(20, "0.9")]),
        json!(["release", null, 20.0, null])
    );
    // These may have taken turns.
    assert_eq!(service(&[(12, "0.9"); 4])[0], "keep");
}

#[test]
fn histories_of_each_release_have_no_unused_gpus() {
    for release in RELEASES {
        let desk = desk_with_history_of(release);
        let runs = desk.runs("h.db");
        assert!(
            runs.iter()
                .any(|run| !["", "1"].contains(&run["gpu_count"].as_str())),
            "{release}"
        );
        assert!(
            runs.iter().all(|run| run["device_readings"].is_empty()),
            "{release}"
        );
        let report = desk.json("recommend --history h.db");
        for advice in report["recommendations"].as_array().unwrap() {
            assert_ne!(advice["action"], "fewer-gpus", "{release}: {advice}");
        }
    }
}

/// Each row gives its source, whether its counters are doubtful, and its job's id, after the usual columns.
fn advice_with_sources(rows: &[(String, &str)]) -> Value {
    let mut table = HEADER.replace('\n', ",counter_source,counters_doubtful,job_id\n");
    for (row, more) in rows {
        table += &row.replace('\n', &format!(",{more}\n"));
    }
    let desk = Desk::new();
    desk.write("runs.csv", table).json("recommend runs.csv")["recommendations"][0].take()
}

#[test]
fn readings_of_each_gpu_give_way_to_doubt_and_to_other_evidence() {
    let early = job(1, 4, ONE_OF_FOUR)
        .replace(",36000,", ",300,")
        .replace("ok", "running");
    let cases = [
        vec![(job(1, 4, ONE_OF_FOUR), "dcgm,true,1")],
        // Slurm's mean of 80% shows that all four worked.
        vec![
            (job(1, 4, ""), "sacct,,1"),
            (job(2, 4, ONE_OF_FOUR), "dcgm,,2"),
            (job(3, 4, ONE_OF_FOUR), "dcgm,,3"),
        ],
        vec![
            (job(1, 4, ONE_OF_FOUR), "dcgm,,1"),
            (job(2, 4, ONE_OF_FOUR), "dcgm,,2"),
            (job(3, 4, ""), "dcgm,,3"),
        ],
        // The readings are of the job's first five minutes.
        vec![(early, "dcgm,,1"), (job(1, 4, ""), "dcgm,,1")],
    ];
    for rows in cases {
        assert_eq!(advice_with_sources(&rows)["action"], "keep", "{rows:?}");
    }
}

#[test]
fn a_job_keeps_the_nodes_and_the_higher_peak_that_its_scheduler_gives() {
    let from_slurm = job(1, 4, "")
        .replace("0.8,30000", "0.2,45000")
        .replace("n1", "n[1-2]");
    let advice = advice_with_sources(&[
        (job(1, 4, ONE_OF_FOUR), "dcgm,,1"),
        (from_slurm, "sacct,,1"),
    ]);
    assert_eq!(advice["peak_memory_mib"], 45_000.0);
    assert_eq!(
        advice["requests"][0]["text"],
        "#SBATCH --gres=gpu:a100:1\n#SBATCH --nodes=1"
    );
}

#[test]
fn a_job_is_not_called_idle_by_the_only_gpu_that_was_read() {
    let seen = job(1, 1, "").replace("0.8,30000", "0,0");
    let from_slurm = job(1, 2, "").replace("0.8,30000", ",");
    for rows in [
        [(seen.clone(), "dcgm,,1"), (from_slurm.clone(), ",,1")],
        [(from_slurm, ",,1"), (seen, "dcgm,,1")],
    ] {
        let advice = advice_with_sources(&rows);
        assert_eq!(advice["action"], "keep");
        assert_eq!(advice["savings"]["gpu_hours_idle"], 10.0);
    }
}

#[test]
fn fewer_gpus_are_not_advised_again_once_they_have_failed() {
    let failed = job(2, 1, "").replace("ok", "failed");
    let rows = [job(1, 4, ONE_OF_FOUR), failed, job(3, 4, ONE_OF_FOUR)];
    assert_eq!(gist(&rows)[0], "keep");
}

#[test]
fn a_workload_that_has_gone_down_to_one_gpu_is_sized_at_once() {
    let advice = advice(&[
        job(1, 4, ONE_OF_FOUR),
        job(2, 4, ONE_OF_FOUR),
        job(3, 1, ""),
    ]);
    assert_eq!(
        json!([advice["kind"], advice["verdict"]]),
        json!(["batch", "keep"])
    );
}

#[test]
fn replicas_are_counted_by_their_peak_and_once_in_a_rollout() {
    let needed = |peak: f64, controller: &str| {
        let mut table = "workload,gpu,profile,kind,outcome,job_id,started_at,duration_s,memory_used_mib,gr_engine_active,peak_active,name_from\n".to_string();
        for number in 0..8 {
            // The second four start two minutes before the first four end.
            let start = MARCH + (number / 4) * (DAY - 120);
            table += &format!(
                "ml/serve,A100-80GB,full,service,running,ml/p{number},{start},{DAY},70000,0.1,{peak},{controller}\n"
            );
        }
        let desk = Desk::new();
        desk.write("runs.csv", table).json("recommend runs.csv")["recommendations"][0]["replicas_needed"].take()
    };
    assert_eq!(needed(0.15, "Deployment"), 1);
    assert_eq!(needed(0.95, "Deployment"), Value::Null);
    assert_eq!(needed(0.15, "DaemonSet"), Value::Null);
}
