//! `migtune job` and `/job`. All jobs are made up.

use serde_json::json;

use crate::{
    slurm::{documented_sacct, in_cluster},
    support::{BINARY, Desk, Server, eventually, repository},
};

const HEADER: &str = "JobIDRaw|JobID|User|Account|State|Submit|Start|ElapsedRaw|Timelimit|NodeList|Partition|AllocTRES|TRESUsageInMax|AdminComment|Comment|JobName\n";

/// A light job of two hours, on `gpus` of this GRES type. It started so many hours ago.
fn job(raw_id: u32, shown_id: &str, hours_ago: i64, gpus: (&str, u32), comments: &str) -> String {
    let start = chrono::Utc::now().timestamp() - 3600 * hours_ago;
    let (gres_type, count) = gpus;
    let tres = format!("cpu=4,gres/gpu:{gres_type}={count},gres/gpu={count}");
    let place = if gres_type == "a100" {
        "gpu01|gpu"
    } else {
        "mig01|mig"
    };
    format!(
        "{raw_id}|{shown_id}|ann|lab|COMPLETED|{start}|{start}|7200|08:00:00|{place}|{tres}||{comments}|sweep\n\
         {raw_id}.batch|{shown_id}.batch|||COMPLETED||{start}|7200||||{tres}|gres/gpumem=5G,gres/gpuutil=2|||batch\n"
    )
}

const SITE: &str = "NodeName=gpu01 CPUTot=64 AvailableFeatures=a100-80gb ActiveFeatures=a100-80gb Gres=gpu:a100:4 State=IDLE Partitions=gpu
NodeName=mig01 CPUTot=64 AvailableFeatures=a100-80gb ActiveFeatures=a100-80gb Gres=gpu:nvidia_a100_1g.10gb:7 State=IDLE Partitions=mig
PartitionName=gpu AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL AllocNodes=ALL QoS=N/A Default=YES MaxTime=3-00:00:00 Nodes=gpu01 State=UP TotalNodes=1
PartitionName=mig AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL AllocNodes=ALL QoS=N/A Default=NO MaxTime=3-00:00:00 Nodes=mig01 State=UP TotalNodes=1
";

fn desk() -> Desk {
    let whole = ("a100", 1);
    let slice = ("nvidia_a100_1g.10gb", 1);
    let jobs = [
        job(30, "30", 120, whole, "|"),
        job(30, "30", 100, whole, "|"),
        job(31, "31", 80, ("a100", 2), "|"),
        job(32, "32", 60, whole, "|migtune=off"),
        job(41, "36_5", 40, slice, "migtune=apply_A100-80GB_1g.10gb|"),
        job(50, "50", 20, whole, "|"),
    ];
    let desk = Desk::new();
    desk.write("jobs.txt", HEADER.to_string() + &jobs.concat())
        .write("site.txt", SITE);
    desk
}

#[test]
fn each_answer_says_what_the_policy_did_in_at_most_eight_lines() {
    let desk = desk();
    for (id, expected) in [
        ("36_5", "Policy: rewritten from a whole GPU to 1g.10gb."),
        (
            "41",
            "Job 36_5 (ann/sweep) held 1 x 1g.10gb of A100-80GB for 2h",
        ),
        (
            "31",
            "not rewritten, because the job asked for several GPUs.",
        ),
        ("32", "not rewritten, because the job opted out."),
        ("30", "This is the latest of 2 with that id."),
        ("50", "today such a job would be moved to 1g.10gb"),
        (
            "50",
            "\n  #SBATCH --gres=gpu:nvidia_a100_1g.10gb:1\n  #SBATCH --partition=mig\n",
        ),
    ] {
        let answer = desk.ok(&format!("job {id} jobs.txt --nodes site.txt"));
        assert!(answer.contains(expected), "{expected} in {answer}");
        assert!(answer.lines().count() <= 8, "{answer}");
    }
}

#[test]
fn an_owner_gets_the_same_answer_from_the_server_without_the_history() {
    let desk = desk();
    desk.ok("import jobs.txt --nodes site.txt --history migtune.db");
    let server = desk.serve("serve --no-sampling --nodes site.txt");
    let from_history = "job 50 --history migtune.db --nodes site.txt";
    let from_server = format!("job 50 --server {}", server.url);
    let owner = Desk::new();
    assert_eq!(owner.ok(&from_server), desk.ok(from_history));
    assert_eq!(server.get("/job?id=50"), (200, desk.json(from_history)));

    assert!(owner.ok(&from_server).contains("no policy is installed"));
    server.post("/renewals?for=slurm&mode=advise", "");
    assert!(owner.ok(&from_server).contains("the policy only advises"));
    server.post("/pauses?user=ann", "");
    assert!(owner.ok(&from_server).contains("paused"));

    let unknown = owner.fails(1, &format!("job 5 --server {}", server.url));
    assert!(unknown.contains("no GPU job has the id \"5\""), "{unknown}");
    assert_eq!(server.get("/job").0, 400);
    owner.ok(&format!("{from_server} --owner ann"));
    owner.fails(1, &format!("{from_server} --owner bob"));
    owner.fails(2, &format!("{from_server} --target 2h"));
    owner.fails(2, "job 50");
}

#[test]
fn a_pods_name_needs_its_namespace_only_where_it_is_ambiguous() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,scheduler,job_id,outcome,started_at,duration_s\n\
         a/web,A30,full,kubernetes,a/web-0,running,2026-03-01,60\n\
         b/web,A30,full,kubernetes,b/web-0,running,2026-03-01,60\n",
    );
    assert!(
        desk.fails(2, "job web-0 runs.csv")
            .contains("--owner with one of a, b")
    );
    assert!(
        desk.ok("job b/web-0 runs.csv")
            .contains("was last seen running at 2026-03-01T00:01:00Z")
    );
}

#[test]
fn a_task_in_saccts_json_has_the_id_that_squeue_shows() {
    let desk = Desk::new();
    let gpu = json!([{"type": "gres", "name": "gpu", "count": 1}]);
    let job = |id: u32, array| {
        json!({"job_id": id, "user": "ann", "name": "fit", "array": array, "het": {"job_id": 0, "job_offset": {"set": false, "number": 0}},
            "state": {"current": ["COMPLETED"]}, "time": {"start": 1_772_409_600, "elapsed": 60}, "tres": {"allocated": gpu}})
    };
    let jobs = [
        job(
            37,
            json!({"job_id": 36, "task_id": {"set": true, "number": 0}}),
        ),
        job(38, json!({"job_id": 36, "task_id": 1})),
        job(
            40,
            json!({"job_id": 0, "task_id": {"set": false, "number": 0}}),
        ),
    ];
    desk.write("jobs.json", json!({"meta": {}, "jobs": jobs}).to_string());
    for (asked, shown) in [("36_0", "36_0"), ("38", "36_1"), ("40", "40")] {
        let answer = desk.json(&format!("job {asked} jobs.json --gpu A30"));
        assert_eq!(answer["jobs"][0]["job_id"], shown);
    }
}

/// The mail waits for a signal of the test, in place of five minutes.
#[test]
#[ignore = "needs root, Slurm, munge and MariaDB"]
fn slurms_mail_at_the_end_of_a_gpu_task_has_the_report() {
    let desk = Desk::new();
    let here = desk.path("").display().to_string();
    let hook = std::fs::read_to_string(repository("deploy/slurm/mail-with-job-report")).unwrap();
    desk.write("hook", hook.replace("/etc/migtune/mail.env", &format!("{here}/mail.env")))
        .write("mail", format!("#!/bin/sh\n{{ echo \"$2 to $3\"; cat; }} > {here}/new$$; mv {here}/new$$ {here}/mail-$SLURM_JOB_ID\n"))
        .write(
            "mail.env",
            format!(
                "export SLURM_CONF={here}/slurm.conf\nMAIL_PROGRAM={here}/mail\nPATH={here}:$PATH\n\
                 sleep() {{ until [ -e {here}/renewed ]; do command sleep 0.2; done; }}\n"
            ),
        )
        .write("gres.conf", "NodeName=n Name=gpu Type=a30 File=/dev/null\n");
    let sacct = documented_sacct();
    let script = format!(
        "chmod +x hook mail; ln -s {BINARY} migtune
         sed -i \"s|^MailProg=.*|MailProg=$PWD/hook|\" slurm.conf; scontrol reconfigure
         slurmd -D -N n &>slurmd.log &
         ./migtune serve --no-sampling --history h.db &>serve.log &
         cpu=$(sbatch --parsable --mail-type END --wrap true)
         gpu=$(sbatch --parsable --mail-type END --array 5 --gres gpu:1 -J fit --wrap 'sleep 2')
         await test -e mail-$cpu
         await sh -c \"sacct -nXj $gpu -o State | grep COMPLETED\"
         {sacct}
         ./migtune import jobs.txt --history h.db >/dev/null
         await sh -c \"./migtune job $gpu --server http://127.0.0.1:9480 | grep completed\"
         touch renewed
         await test -e mail-$gpu
         cat mail-$cpu mail-$gpu"
    );
    let nodes = "GresTypes=gpu\nAccountingStorageTRES=gres/gpu,gres/gpu:a30\nNodeName=n CPUs=2 Gres=gpu:a30:1\n";
    let mails = in_cluster(&desk, nodes, &script);
    let lines: Vec<_> = mails.lines().collect();
    assert!(
        lines[0].contains("Job_id=1 ") && lines[1].ends_with("to root"),
        "{mails}"
    );
    assert!(
        lines[2].starts_with("Job 2_5 (root/fit) held 1 x A30"),
        "{mails}"
    );
}

#[test]
fn a_mail_that_is_waiting_goes_out_when_slurm_is_stopped() {
    let desk = Desk::new();
    let hook = std::fs::read_to_string(repository("deploy/slurm/mail-with-job-report")).unwrap();
    let settings = "MAIL_PROGRAM=send\n\
                    send() { echo \"$2 to $3\" > sent; }\n\
                    migtune() { :; }\n\
                    sleep() { touch waiting; exec sleep \"$1\"; }\n";
    desk.write("hook", hook.replace("/etc/migtune/mail.env", "./mail.env"))
        .write("mail.env", settings);
    let command = "env SLURM_JOB_ID=7 SLURM_JOB_USER=ann bash hook --after-renewal -s Ended ann";
    let mut waiting = Server::spawn(desk.program(command), String::new());
    eventually("the wait", || desk.path("waiting").exists().then_some(()));
    assert_eq!(waiting.stop(rustix::process::Signal::TERM), Some(0));
    assert_eq!(desk.read("sent"), "Ended to ann\n");
}

#[test]
fn a_job_that_worked_is_not_blamed_for_its_workloads_idle_ones() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile,job_id,duration_s,idle_s,sm_active\nann/fit,A30,full,1,36000,0,0.9\nann/fit,A30,full,2,36000,35000,0.02\n",
    );
    assert!(desk.ok("job 1 runs.csv").contains("no change to suggest"));
    assert!(
        desk.ok("job 2 runs.csv")
            .contains("End it when its work is done")
    );
}
