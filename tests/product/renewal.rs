//! `migtune renew` beside a real slurmctld 24.11 with running jobs. The GPUs are /dev/null under other names, and every
//! reading, and each history of an hour, is made up.

use crate::{
    slurm::{Release, in_cluster_of},
    support::{BINARY, Desk, repository},
};

/// Slurm keeps times in whole seconds, and starts a task up to a second after its GPU is free.
const SLURMS_JITTER_S: i64 = 2;

/// Over an hour of made-up runs of `root/known`, each of so many seconds on a whole GPU.
fn known_history(seconds: i64, sm_active: f64) -> String {
    let now = chrono::Utc::now().timestamp();
    let mut runs = String::from(
        "workload,gpu,profile,duration_s,sm_active,memory_used_mib,scheduler,partition,team,started_at\n",
    );
    for number in 1..=3 + 3600 / seconds {
        let started_at = now - 3600 - 2 * seconds * number;
        runs += &format!(
            "root/known,A100-80GB,full,{seconds},{sm_active},900,slurm,gpu,root,{started_at}\n"
        );
    }
    runs
}

/// A light hour-long history for `known`, and for `known1` to `known6`. The real jobs take seconds, which would soon
/// change the advice, so a test gives each of its cases another of these workloads.
fn seven_histories() -> String {
    let now = chrono::Utc::now().timestamp();
    let mut runs = known_history(3600, 0.005);
    // No two overlap, so that one slice has room for all.
    for slot in 0..18 {
        let workload = format!("root/known{}", 1 + slot % 6);
        let started_at = now - 7200 * (6 + slot);
        runs += &format!("{workload},A100-80GB,full,3600,0.005,900,slurm,gpu,root,{started_at}\n");
    }
    runs
}

/// The lines that `script` prints on a site with so many whole GPUs, and these slices.
fn on_site(desk: &Desk, whole_gpus: usize, slices: &[(&str, usize)], script: &str) -> Vec<String> {
    let devices = desk.path("gpu").display().to_string();
    let mut gres_conf =
        format!("NodeName=whole Name=gpu Type=a100 File={devices}[1-{whole_gpus}]\n");
    let mut listed = Vec::new();
    let mut tracked = String::from("gres/gpu,gres/gpu:a100");
    let mut first = 1;
    for (profile, count) in slices {
        let last = first + count - 1;
        gres_conf +=
            &format!("NodeName=cut Name=gpu Type={profile} File={devices}[{first}-{last}]\n");
        listed.push(format!("gpu:{profile}:{count}"));
        tracked += &format!(",gres/gpu:{profile}");
        first = last + 1;
    }
    let calling = std::fs::read_to_string(repository("deploy/slurm/job_submit.lua")).unwrap();
    desk.write("gres.conf", gres_conf)
        .write("job_submit.lua", calling);
    // The nodes without GPUs take the listing past 64 KiB.
    let settings = format!(
        "JobSubmitPlugins=lua\nGresTypes=gpu\nDefMemPerCPU=100\nAccountingStorageEnforce=limits\nAccountingStoreFlags=job_comment\nAccountingStorageTRES={tracked}\n\
         SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2\n\
         NodeName=whole Port=7001 CPUs=16 RealMemory=16000 Features=a100-80gb Gres=gpu:a100:{whole_gpus}\n\
         NodeName=cut Port=7002 CPUs=16 RealMemory=16000 Features=a100-80gb Gres={}\n\
         NodeName=spare[1-150] NodeAddr=127.0.0.1 Port=[7101-7250] CPUs=1 State=DOWN\n\
         PartitionName=gpu Nodes=whole Default=YES\nPartitionName=mig Nodes=cut\n",
        listed.join(",")
    );
    let start = repository("tests/product/support/renewal.sh");
    let script = format!("MIGTUNE={BINARY}\n. {start}\n{script}");
    let printed = in_cluster_of(Release::Newer, desk, &settings, &script);
    printed.lines().map(String::from).collect()
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn a_known_array_of_16_on_two_slices_and_eight_whole_gpus_ends_no_later() {
    let script = r#"
        at=$(date +%s); id=$(submit 20 -J untouched -a 1-16); finish $id true; seconds_taken $id $at
        renew
        at=$(date +%s); id=$(submit 20 -J known -a 1-16)
        asks $id
        await is_running $id 8
        renew --dry-run | sed 's/ [0-9]*_/ _/'
        asks $id
        finish $id renew; seconds_taken $id $at; completed_in $id
        grep -c 'moved as slices come free' said
    "#;
    let desk = Desk::new();
    desk.write("runs.csv", known_history(20, 0.005));
    let printed = on_site(&desk, 8, &[("1g.10gb", 2)], script);
    let [untouched_s, renewed_s] = [0, 5].map(|line| printed[line].parse::<i64>().unwrap());
    println!("16 tasks took {untouched_s} s untouched, and {renewed_s} s with renewals");
    assert!(renewed_s <= untouched_s + SLURMS_JITTER_S, "{printed:?}");
    assert_eq!(
        [&printed[1..5], &printed[6..]].concat(),
        [
            "16 gpu a100:1",
            "would move _9 (root/known) to gpu:1g.10gb in mig: one is free",
            "would move _10 (root/known) to gpu:1g.10gb in mig: one is free",
            "16 gpu a100:1",
            "14 gpu|COMPLETED 2 mig|COMPLETED",
            "1",
        ]
    );
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn a_new_array_of_40_on_two_whole_gpus_and_seven_slices_ends_twice_as_soon() {
    // The first two tasks' records are made to say half an hour each, with the summary that jobstats would have written.
    let script = r#"
        at=$(date +%s); id=$(submit 6 -J untouched -a 1-40); finish $id true; seconds_taken $id $at
        renew
        at=$(date +%s); id=$(submit 6 -J new -a 1-40)
        await is_running $id 2
        renew --dry-run | wc -l
        await sh -c "sacct -nX -j ${id}_1,${id}_2 -o state | grep -c COMPLETED | grep -x 2"
        summary=$(echo '{"nodes": {"n": {"gpu_used_memory": {"0": 1e9}, "gpu_utilization": {"0": 1}}}}' | gzip | base64 -w0)
        mariadb --no-defaults --socket=db.sock slurm_acct_db -e "update t_job_table set admin_comment = 'JS1:$summary',
          time_submit = time_end - 1830, time_eligible = time_submit, time_start = time_submit
          where id_array_job = $id and id_array_task in (1, 2)"
        finish $id renew; seconds_taken $id $at
        sacct -nXP -j $id -o state | sort | uniq -c | xargs
    "#;
    let desk = Desk::new();
    desk.write("runs.csv", known_history(3600, 0.005));
    let printed = on_site(&desk, 2, &[("1g.10gb", 7)], script);
    let [untouched_s, renewed_s] = [0, 2].map(|line| printed[line].parse::<i64>().unwrap());
    println!("40 tasks took {untouched_s} s untouched, and {renewed_s} s with renewals");
    assert!(
        2 * renewed_s <= untouched_s,
        "{printed:?}\n{}",
        desk.read("moves.log")
    );
    assert_eq!([&printed[1], &printed[3]], ["0", "40 COMPLETED"]);
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn no_task_is_left_unable_to_start() {
    // In place of scontrol, this interrupts the renewal's Nth update in the way that the file `how` says.
    let interrupter = r#"#!/bin/bash
        [ "$1" = update ] && [ -e how ] || exec /usr/bin/scontrol "$@"
        read -r how left <how
        echo "$how $((left - 1))" >how
        ((left == 1)) || exec /usr/bin/scontrol "$@"
        case $how in
          kill) /usr/bin/scontrol "$@"; kill -9 $PPID ;;
          half) for word; do shift; [[ $word == TresPer* ]] || set -- "$@" "$word"; done; /usr/bin/scontrol "$@" ;;
          half-and-kill) for word; do shift; [[ $word == TresPer* ]] || set -- "$@" "$word"; done; /usr/bin/scontrol "$@"; kill -9 $PPID ;;
          start) scancel -n blocker; until squeue -h -t RUNNING -j "${2#*=}" | grep -q .; do sleep 0.1; done; /usr/bin/scontrol "$@" ;;
        esac
    "#;
    let script = r#"
        chmod +x shims/scontrol
        renew
        for how in 'kill 1' 'kill 2' 'half 2' 'half-and-kill 2' 'start 1' 'start 2'; do
          blocker=$(submit 200 -J blocker); await is_running $blocker
          case=$((case + 1))
          id=$(submit 2 -J known$case -a 1-3)
          echo $how | tee -a moves.log >how
          status=0; (PATH=$PWD/shims:$PATH renew >>moves.log) 2>/dev/null || status=$?
          read -r _ updates_left <how; ((updates_left <= 0)) || echo "the renewal was not interrupted"
          rm how
          renew >>moves.log
          scancel $blocker 2>/dev/null
          finish $id true
          echo "$how: $status, $(sacct -nXP -j $id -o state | uniq -c | xargs)"
        done
        renew >/dev/null
    "#;
    let desk = Desk::new();
    std::fs::create_dir(desk.path("shims")).unwrap();
    desk.write("runs.csv", seven_histories())
        .write("shims/scontrol", interrupter);
    assert_eq!(
        on_site(&desk, 1, &[("1g.10gb", 3)], script),
        [
            "kill 1: 137, 3 COMPLETED",
            "kill 2: 137, 3 COMPLETED",
            "half 2: 1, 3 COMPLETED",
            "half-and-kill 2: 137, 3 COMPLETED",
            "start 1: 0, 3 COMPLETED",
            "start 2: 0, 3 COMPLETED",
        ],
        "{}{}",
        desk.read("moves.log"),
        desk.read("renew.log")
    );
    let runs = desk.runs("migtune.db");
    let real = runs
        .iter()
        .filter(|run| run["workload"].starts_with("root/known") && !run["job_id"].is_empty());
    assert_eq!(real.clone().count(), 18);
    for run in real {
        assert_eq!(
            run["policy"] == "apply",
            run["profile"] == "1g.10gb",
            "{run:?}"
        );
    }
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn three_targets_get_three_sizes_and_the_runs_keep_their_marks_and_targets() {
    let script = r#"
        renew
        ids="$(submit 1 -J known --comment=migtune=5h) $(MIGTUNE_TARGET=150min submit 1 -J known) $(submit 1 -J known --comment=migtune=1h)"
        ids+=" $(submit 1 -J known --comment=$'migtune=soon a|b\ngres/gpu=1|c')"
        for id in $ids; do finish $id true; sacct -nXP -j $id -o alloctres | grep -oP 'gpu:\K[^=]*'; done
        mariadb --no-defaults --socket=db.sock slurm_acct_db -e "update t_job_table set admin_comment = 'JS1:Short'"
        renew
        (($(scontrol -a show nodes | wc -c) > 65536))
        srun true
        grep -c 'only accessible for batch' slurmctld.log || true
    "#;
    let desk = Desk::new();
    desk.write("runs.csv", known_history(3600, 0.4));
    let printed = on_site(&desk, 2, &[("1g.10gb", 2), ("3g.40gb", 1)], script);
    let said = desk.read("said");
    assert_eq!(
        printed,
        ["1g.10gb", "3g.40gb", "a100", "a100", "0"],
        "{said}"
    );
    assert_eq!(said.matches("should take about").count(), 3, "{said}");
    assert!(said.contains("target cannot be read"), "{said}");
    let mut recorded = desk.runs("migtune.db");
    recorded.retain(|run| !run["job_id"].is_empty());
    recorded.sort_by_key(|run| run["job_id"].clone());
    let facts: Vec<_> = recorded
        .iter()
        .map(|run| format!("{} {}", run["policy"], run["target_s"]))
        .collect();
    assert_eq!(facts, ["apply 18000", "apply 9000", " 3600", " "]);
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn a_renewal_keeps_to_the_conditions_of_submission_and_gives_requests_back() {
    let script = r#"
        why() { sed 's/.*: //' | uniq -c | xargs; }
        renew
        blocker=$(submit 300 -J blocker); await is_running $blocker
        submit 1 -J known -a 1-2 --comment=migtune=off >/dev/null
        submit 1 -J known -a 1-2 --comment=$'x\n1|2|PENDING|migtune=off' >/dev/null
        MIGTUNE_TARGET=10min submit 1 -J known -a 1-2 >/dev/null
        MIGTUNE_WORKLOAD=other submit 1 -J known -a 1-2 >/dev/null
        submit 1 -J known -a 1-2 -t 30 >/dev/null
        submit 1 -J known -a 1-2 -w whole >/dev/null
        submit 1 -J known -a 1-2 -x cut >/dev/null
        submit 1 -J known -a 1-2 --deadline=now+1day >/dev/null
        submit 1 -J known -a 1-2 --exclusive >/dev/null
        submit 1 -J known -a 1-2 --hold >/dev/null
        sbatch -Q -J known -a 1-2 --gres=gpu:a100:1 --wrap 'srun --gres=gpu:a100:1 true' 2>>said
        echo "left alone: $(renew | wc -l) moves"
        scancel -n known

        for flags in --gpus=1 '--gpus-per-task=1 -n1' '--gres=gpu:1 -N1 -n2'; do
          case=$((case + 1))
          id=$(sbatch --parsable -J known$case -t 300 -a 1-1 $flags --wrap 'srun true' 2>>said)
          finish $id renew; completed_in $id
        done
        id=$(submit 300 -J known4 -a 1-9%1); renew | why; scancel $id; finish $id true

        scontrol update NodeName=cut State=DRAIN Reason=broken
        id=$(submit 1 $patient -J known); asks $id
        renew | why; asks $id; scancel $id
        scontrol update NodeName=cut State=RESUME; await sh -c 'sinfo -hN -n cut -o %T | grep -x idle'; renew

        hog=$(sbatch --parsable -p mig --gres=gpu:1g.10gb:2 -t 200 --wrap 'sleep 300'); await is_running $hog
        id=$(submit 1 $patient -J known); held=$(submit 1 $patient -J known --hold)
        echo "the slice is sooner: $(renew | wc -l) moves"
        scancel $blocker; finish $blocker true
        renew | why; finish $id true; completed_in $id; asks $held
        migtune pause --account root
        renew | why; asks $held
        migtune resume --account root >/dev/null; renew
        held=$(submit 1 $patient -J known --hold); asks $held
        migtune renew --for slurm --mode off | why; asks $held
        curl -s 127.0.0.1:9480/policy-status | grep -o '"mode":"[a-z]*"\|"is_in_force":[a-z]*'

        printf '#!/bin/sh\necho "no slurmdbd" >&2; exit 1' >sacct; chmod +x sacct
        PATH=$PWD:$PATH renew || tail -1 renew.log
        asks $(submit 1 $patient -J known --hold)
    "#;
    let desk = Desk::new();
    desk.write("runs.csv", seven_histories());
    assert_eq!(
        on_site(&desk, 1, &[("1g.10gb", 2)], script),
        [
            "left alone: 0 moves",
            "1 mig|COMPLETED",
            "1 mig|COMPLETED",
            "1 mig|COMPLETED",
            "1 one is free",
            "1 mig 1g.10gb:1",
            "1 the policy no longer gives it its slice",
            "1 gpu a100:1",
            "the slice is sooner: 0 moves",
            "1 its first request starts sooner",
            "1 gpu|COMPLETED",
            "1 mig 1g.10gb:1",
            "From its next renewal, the policy is paused for the account root. That covers 9 known workloads.",
            "1 the policy no longer gives it its slice",
            "1 gpu a100:1",
            "1 mig 1g.10gb:1",
            "1 the policy no longer gives it its slice",
            "1 gpu a100:1",
            r#""mode":"off""#,
            r#""is_in_force":false"#,
            "error: the policy only advises, for want of the jobs: sacct ended with exit status: 1: no slurmdbd",
            "1 gpu a100:1",
        ],
        "{}",
        desk.read("said")
    );
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn a_limit_on_either_size_strands_no_job() {
    let script = r#"
        why() { sed 's/.*: //'; }
        is_limited() { squeue -h -j $1 -o %r | grep GRES; }
        limit() { sacctmgr -i modify user root set "$@" >/dev/null; }
        hog() { hog=$(sbatch --parsable -p mig --gres=gpu:1g.10gb:1 -t 200 --wrap 'sleep 300'); await is_running $hog; }
        scontrol update PartitionName=gpu MaxTime=120; scontrol update PartitionName=mig DefaultTime=240
        renew; hog
        id=$(sbatch --parsable $patient -J known1 --gres=gpu:a100:1 --wrap 'sleep 1' 2>>said)
        renew | why; finish $id true; completed_in $id

        limit GrpTRES=gres/gpu:a100=0
        id=$(submit 1 $patient -J known2 -t 120)
        renew | why; await is_limited $id
        renew | why; renew | why
        scancel $hog; finish $id true; completed_in $id

        limit GrpTRES=gres/gpu:a100=-1
        sacctmgr -i modify qos normal set MaxTRES=gres/gpu:1g.10gb=0 Flags=DenyOnLimit >/dev/null
        renew; id=$(submit 1 $patient -J known3 -t 120); finish $id true; completed_in $id
        sacctmgr -i modify qos normal set MaxTRES=gres/gpu:1g.10gb=-1 MaxTRESMins=gres/gpu:1g.10gb=60 >/dev/null
        renew; id=$(submit 1 $patient -J known5 -t 120); finish $id true; completed_in $id
        sacctmgr -i modify qos normal set MaxTRESMins=gres/gpu:1g.10gb=-1 Flags-=DenyOnLimit >/dev/null
        limit GrpTRESMins=gres/gpu:1g.10gb=60
        renew; id=$(submit 1 $patient -J known6 -t 120); finish $id true; completed_in $id
        limit GrpTRESMins=gres/gpu:1g.10gb=-1

        scontrol update PartitionName=mig DefaultTime=1
        blocker=$(submit 300 -J blocker -t 120); await is_running $blocker
        id=$(sbatch --parsable -J known4 -a 1-1 --gres=gpu:a100:1 --wrap 'sleep 1' 2>>said)
        finish $id renew; sacct -nXP -j $id -o partition,timelimit
        scancel $blocker; finish $blocker true

        limit GrpTRESRunMins=gres/gpu:1g.10gb=1
        id=$(submit 1 $patient -J known -t 120); await is_limited $id
        renew | why; finish $id true; completed_in $id
        curl -s 127.0.0.1:9480/policy-status | grep -o '"jobs_stuck":[0-9]*\|it is withdrawn'
    "#;
    let desk = Desk::new();
    desk.write("runs.csv", seven_histories());
    assert_eq!(
        on_site(&desk, 1, &[("1g.10gb", 1)], script),
        [
            "its first request starts sooner",
            "1 gpu|COMPLETED",
            "its first request starts sooner",
            "it cannot start with its first request",
            "1 mig|COMPLETED",
            "1 gpu|COMPLETED",
            "1 gpu|COMPLETED",
            "1 gpu|COMPLETED",
            "mig|02:00:00",
            "a limit or something unknown keeps it off its slice",
            "1 gpu|COMPLETED",
            "it is withdrawn",
            r#""jobs_stuck":1"#,
        ],
        "{}",
        desk.read("said")
    );
}

#[test]
#[ignore = "needs root, and Debian 13 with Slurm under target/tools"]
fn an_old_day_that_cannot_be_sent_stops_rewrites_but_not_todays_jobs() {
    // This sacct fails when it is asked about the oldest days, which are over two million seconds ago.
    let script = r#"
        id=$(submit 1 -J today); finish $id true
        mkdir bin
        printf '%s\n' '#!/bin/sh' 'case "$*" in *now-2??????\ *) exit 1 ;; esac' 'exec /usr/bin/sacct "$@"' >bin/sacct
        chmod +x bin/sacct
        mode() { curl --silent http://127.0.0.1:9480/policy-status | grep -oP '"mode":"\K[a-z]*'; }
        PATH=$PWD/bin:$PATH renew || echo "failed, and left $(mode)"
        migtune history export --history migtune.db | grep -c ^root/today
        renew && mode
    "#;
    let desk = Desk::new();
    desk.write("runs.csv", known_history(3600, 0.005));
    let printed = on_site(&desk, 1, &[("1g.10gb", 1)], script);
    assert_eq!(printed, ["failed, and left advise", "1", "apply"]);
}
