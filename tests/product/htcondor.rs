//! HTCondor's real client programs. There is no pool, so how the job ended is made up.

use crate::{recommend::line_for, support::Desk};

#[test]
#[ignore = "needs condor_submit and condor_history"]
fn the_advised_lines_are_accepted_and_the_jobs_ad_reads_back() {
    let desk = Desk::new();
    // A light job that needs a slice of 20 GB.
    let run = "workload,gpu,profile,duration_s,scheduler,memory_used_mib,sm_active\nw,A100-40GB,full,7200,htcondor,15000,0.01";
    let report = desk.write("run.csv", run).json("recommend run.csv");
    let request = line_for(&report["recommendations"][0], "htcondor").unwrap();
    let job = format!(
        "executable = /bin/true\nbatch_name = fit\nallowed_execute_duration = 3600\n{request}\nqueue\n"
    );
    desk.write("job", job)
        .run("env CONDOR_CONFIG=ONLY_ENV condor_submit -dry-run ad job");
    let ad = desk.read("ad");
    assert!(ad.contains("RequireGPUs=GlobalMemoryMb >= 17971"), "{ad}");
    assert!(ad.contains("countMatches(MY.RequireGPUs"), "{ad}");

    let ending = "Owner=\"ann\"\nJobStatus=4\nExitCode=0\nJobCurrentStartDate=1772373600\nCompletionDate=1772374300\n";
    desk.write(
        "history",
        format!("{}\n{ending}*** Offset = 0\n", ad.trim_end()),
    );
    let json = "env CONDOR_CONFIG=ONLY_ENV condor_history -file history -forwards -json -constraint 'RequestGPUs > 0'";
    desk.write("jobs.json", desk.run(json))
        .ok("import jobs.json --gpu A100-40GB --history h.db");
    let columns = [
        "workload",
        "job_id",
        "outcome",
        "duration_s",
        "time_limit_s",
    ];
    assert_eq!(
        columns.map(|column| desk.runs("h.db")[0][column].clone()),
        ["ann/fit", "1.0", "ok", "700", "3600"]
    );
}

#[test]
fn a_running_job_lasts_until_the_queue_was_asked_with_its_numbers_quoted_or_not() {
    let ad = r#"[{"ClusterId": 1, "ProcId": 0, "Owner": "ann", "Cmd": "train", "JobStatus": 2, "RequestGPUs": 1,
        "GPUs_DeviceName": "NVIDIA A30", "JobCurrentStartDate": 1772000000, "EnteredCurrentStatus": 1772000001,
        "ServerTime": 1772200000}]"#;
    let desk = Desk::new();
    let quoted = regex::Regex::new(r": (\d+)")
        .unwrap()
        .replace_all(ad, r#": "$1""#);
    for (ad, db) in [(ad, "plain.db"), (&quoted, "quoted.db")] {
        desk.write("queue.json", ad)
            .ok(&format!("import queue.json --history {db}"));
        let run = &desk.runs(db)[0];
        assert_eq!([&run["outcome"], &run["duration_s"]], ["running", "200000"]);
    }
}
