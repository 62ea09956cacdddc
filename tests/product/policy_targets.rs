//! A job's own target, and what a job that is passed over is told, from the Lua module alone. All jobs are made up.

use mlua::Lua;

use crate::support::Desk;

const HEADER: &str = "JobIDRaw|User|State|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|NodeList|AllocTRES|TRESUsageInMax|\
                      TRESUsageInTot|Account|Partition|QOS|AdminComment|Comment|JobName\n";
const HOUR: i64 = 3600;
const MARK: &str = "migtune=apply_A100-80GB_3g.40gb";

/// One of ann's `sweep` jobs.
#[derive(Clone, Copy)]
struct SweepJob<'a> {
    hours_ago: i64,
    seconds: i64,
    waited_s: i64,
    state: &'a str,
    gres_type: &'a str,
    admin_comment: &'a str,
}

const ON_WHOLE: SweepJob = SweepJob {
    hours_ago: 30,
    seconds: 2 * HOUR,
    waited_s: 0,
    state: "COMPLETED",
    gres_type: "a100",
    admin_comment: "",
};
const ON_SLICE: SweepJob = SweepJob {
    hours_ago: 5,
    gres_type: "3g.40gb",
    admin_comment: MARK,
    ..ON_WHOLE
};

impl SweepJob<'_> {
    /// A job with no GRES type never started. Only a job on a whole GPU has readings.
    fn rows(self, id: usize) -> String {
        let Self {
            seconds,
            state,
            gres_type,
            admin_comment,
            ..
        } = self;
        let start = chrono::Utc::now().timestamp() - self.hours_ago * HOUR;
        let submit = start - self.waited_s;
        let end = start + seconds;
        if gres_type.is_empty() {
            return format!(
                "{id}|ann|{state}|{submit}|{submit}|None|{start}|0|2-00:00:00|||||lab|mig|normal|{admin_comment}||sweep\n"
            );
        }
        let (node, partition) = if gres_type == "a100" {
            ("gpu01", "gpu")
        } else {
            ("mig01", "mig")
        };
        let tres = format!("cpu=4,gres/gpu:{gres_type}=1,gres/gpu=1");
        let mut rows = format!(
            "{id}|ann|{state}|{submit}|{submit}|{start}|{end}|{seconds}|2-00:00:00|{node}|{tres}|||lab|{partition}|normal|{admin_comment}||sweep\n"
        );
        if gres_type == "a100" {
            let used = "gres/gpumem=5G,gres/gpuutil=6";
            rows += &format!(
                "{id}.batch||{state}|{start}|{start}|{start}|{end}|{seconds}||{node}|{tres}|{used}|{used}|lab|||||batch\n"
            );
        }
        rows
    }
}

/// Four light jobs on a whole GPU and then `later`, on a site whose two partitions have these further rules.
fn site(later: &[SweepJob], gpu_rules: &str, mig_rules: &str) -> Desk {
    let light = [96, 72, 48, 30].map(|hours_ago| SweepJob {
        hours_ago,
        ..ON_WHOLE
    });
    let jobs = light.iter().chain(later).enumerate();
    let rows: String = jobs.map(|(index, job)| job.rows(index + 1)).collect();
    let mut listing = String::new();
    for (node, gres, partition, rules) in [
        ("gpu01", "gpu:a100:4", "gpu", gpu_rules),
        ("mig01", "gpu:1g.10gb:7,gpu:3g.40gb:2", "mig", mig_rules),
    ] {
        listing += &format!(
            "NodeName={node} CPUTot=64 ActiveFeatures=a100-80gb Gres={gres} RealMemory=512000 State=IDLE Partitions={partition}\n\
             PartitionName={partition} {rules} MaxTime=3-00:00:00 PreemptMode=OFF State=UP TotalNodes=1\n"
        );
    }
    let desk = Desk::new();
    desk.write("jobs.txt", format!("{HEADER}{rows}"))
        .write("site.txt", listing);
    desk
}

/// The GRES type with which a job of `sweep` leaves the module, and what its submitter is told. `fields` are in Lua.
fn submit_to(module: &str, fields: &str) -> (String, String) {
    let lua = Lua::new();
    let loaded: mlua::Table = lua.load(module).eval().unwrap();
    lua.globals().set("migtune", loaded).unwrap();
    let script = format!(
        r##"local said = ""
        slurm = {{log_user = function(format, ...) said = said .. format:format(...) end}}
        local job = {{user_name = "ann", name = "sweep", account = "lab", qos = "normal", partition = "gpu",
          tres_per_node = "gres/gpu:a100:1", script = "#!/bin/sh", time_limit = 2880, environment = {{}}, {fields}}}
        local limits = {{max_time = 4320, default_time = 60}}
        migtune.submit(job, {{gpu = limits, mig = limits}})
        return job.tres_per_node:match("gpu:(.*):1"), said"##
    );
    lua.load(script).eval().unwrap()
}

fn module(desk: &Desk, flags: &str) -> String {
    desk.ok(&format!(
        "policy jobs.txt --nodes site.txt --for slurm --mode apply {flags}"
    ))
}

fn type_after(desk: &Desk, fields: &str) -> String {
    submit_to(&module(desk, ""), fields).0
}

#[test]
fn a_target_is_read_in_every_form_that_the_flags_take() {
    let module = module(&site(&[], "", ""), "");
    for target in [
        "8h", "8H", "480m", "480min", "7h60m", "8.0h", "8hours", "28800", "8:00:00", "0-08:00",
        "1d",
    ] {
        let in_comment = submit_to(
            &module,
            &format!("comment = 'ticket 7, migtune={target}; thanks'"),
        );
        let in_variable = submit_to(
            &module,
            &format!("environment = {{MIGTUNE_TARGET = ' {target} '}}"),
        );
        assert_eq!([in_comment.0, in_variable.0], ["1g.10gb"; 2], "{target}");
    }
    for target in [
        "soon", "8x", "8:00", "-8h", "0", "", "1e9", "0x10", "nan", "8h%s",
    ] {
        let (gres_type, said) = submit_to(&module, &format!("comment = 'migtune={target}'"));
        assert_eq!(gres_type, "a100", "{target}");
        assert!(said.contains("cannot be read"), "{target}: {said}");
    }
    let both = "comment = 'migtune=2h', environment = {MIGTUNE_TARGET = '8h'}";
    let (gres_type, said) = submit_to(&module, both);
    assert_eq!(gres_type, "a100");
    assert!(said.contains("should take about 2h"), "{said}");
}

#[test]
fn one_jobs_generous_target_judges_that_run_and_does_not_slow_the_next_job() {
    let patient = SweepJob {
        seconds: 4 * HOUR,
        gres_type: "1g.10gb",
        admin_comment: "migtune-target=28800 migtune=apply_A100-80GB_1g.10gb",
        ..ON_SLICE
    };
    let desk = site(
        &[
            SweepJob {
                hours_ago: 20,
                ..patient
            },
            SweepJob {
                hours_ago: 12,
                ..patient
            },
            patient,
        ],
        "",
        "",
    );
    let advice = &desk.json("recommend jobs.txt --nodes site.txt")["recommendations"][0];
    assert_eq!(
        [&advice["verdict"], &advice["profile"]],
        ["keep", "1g.10gb"]
    );
    assert_eq!(type_after(&desk, "comment = 'migtune=8h'"), "1g.10gb");
    assert_ne!(type_after(&desk, ""), "1g.10gb");
}

#[test]
fn a_partition_is_entered_only_if_its_other_rules_are_those_of_the_jobs_own() {
    for (gpu_rules, mig_rules) in [
        ("", "AllocNodes=login9"),
        ("", "QoS=debug"),
        ("QoS=quota", ""),
        ("DefMemPerCPU=1000", "DefMemPerCPU=8000"),
        ("AllocNodes=login9", ""),
        ("", "DenyAccounts=physics"),
        ("", "ExclusiveUser=YES"),
        ("", "Exclusive=USER"),
        ("", "OverSubscribe=FORCE:4"),
        ("", "MaxCPUsPerSocket=2"),
        ("DefMemPerCPU=8000", "DefMemPerCPU=1000"),
        ("Associations=1f", "Associations=2e"),
        ("", "RuleOfAFutureRelease=on"),
    ] {
        let desk = site(&[], gpu_rules, mig_rules);
        for fields in ["", "comment = 'migtune=8h'"] {
            let (gres_type, said) = submit_to(&module(&desk, ""), fields);
            assert_eq!(gres_type, "a100", "{mig_rules}");
            assert!(!said.contains("--gres"), "{said}");
        }
        let named = module(&desk, "--partition 3g.40gb=mig");
        assert_eq!(submit_to(&named, "").0, "3g.40gb", "{mig_rules}");
    }
    for (gpu_rules, mig_rules) in [
        ("QoS=quota DenyAccounts=x", "QoS=quota DenyAccounts=x"),
        ("", "AllocNodes=ALL LLN=YES Exclusive=NO"),
    ] {
        assert_eq!(
            type_after(&site(&[], gpu_rules, mig_rules), ""),
            "3g.40gb",
            "{mig_rules}"
        );
    }
}

#[test]
fn a_job_that_is_passed_over_is_told_why_and_gets_a_line_only_if_that_would_work() {
    let module = module(&site(&[], "", "AllowAccounts=lab"), "");
    for (fields, why, gets_line) in [
        ("time_limit = 60", "its time limit would be 1h", false),
        ("time_limit = 5000", "may not replace", false),
        ("account = 'other'", "not open to it", false),
        ("min_cpus = 128", "more CPUs or memory", false),
        ("features = 'nvlink'", "its constraint", false),
        ("req_nodes = 'gpu01'", "names or excludes nodes", false),
        ("partition = 'gpu,secret'", "may not replace", false),
        ("pn_min_cpus = 128", "more CPUs or memory", false),
        ("pn_min_tmp_disk = 500", "a disk", false),
        ("cores_per_socket = 12", "a layout of CPUs", false),
        ("tres_per_job = 'gres/nvme:1'", "another GRES", false),
        (
            "script = '#SBATCH --deadline=now+1hour'",
            "a deadline",
            false,
        ),
        ("num_tasks = 2", "may need more than one", false),
        (
            "script = '#!/bin/sh\\n# This job was submitted through scrontab'",
            "scrontab",
            true,
        ),
        ("script = false", "salloc or srun", true),
        ("array_inx = '1-16'", "an array's tasks", true),
        ("script = 'srun --gres=gpu:a100:1 x'", "a step of it", true),
    ] {
        let (gres_type, said) = submit_to(&module, fields);
        assert_eq!(gres_type, "a100", "{fields}");
        assert!(said.contains(why), "{said}");
        assert_eq!(said.contains("--gres=gpu:3g.40gb:1"), gets_line, "{said}");
    }
}

#[test]
fn a_job_is_told_of_a_slice_that_is_closed_to_its_whole_workload() {
    let (gres_type, said) = submit_to(&module(&site(&[], "", "AllowAccounts=physics"), ""), "");
    assert_eq!(gres_type, "a100");
    assert!(
        said.contains("this job keeps its request, because"),
        "{said}"
    );
}

#[test]
fn a_marked_job_that_its_owner_moved_to_a_whole_gpu_does_not_count_as_the_policys() {
    let moved_away = SweepJob {
        state: "FAILED",
        gres_type: "a100",
        ..ON_SLICE
    };
    assert_eq!(type_after(&site(&[moved_away], "", ""), ""), "3g.40gb");
}

#[test]
fn a_cancel_counts_against_a_slice_only_after_a_long_wait_for_it() {
    let running = SweepJob {
        seconds: 9,
        state: "CANCELLED by 1001",
        ..ON_SLICE
    };
    let pending = SweepJob {
        gres_type: "",
        ..running
    };
    for cancelled in [running, pending] {
        assert_eq!(type_after(&site(&[cancelled; 4], "", ""), ""), "3g.40gb");
        let fed_up = SweepJob {
            waited_s: 7 * HOUR,
            ..cancelled
        };
        let (gres_type, said) = submit_to(&module(&site(&[fed_up], "", ""), ""), "");
        assert_eq!(gres_type, "a100");
        assert!(said.contains("it is withdrawn"), "{said}");
    }
}

#[test]
fn a_mark_that_jobstats_has_written_over_does_not_stop_the_policy() {
    // {"nodes": {"n": {"gpu_used_memory": {"0": 5e9}, "gpu_utilization": {"0": 10}}}}
    let summary = "JS1:H4sIAAAAAAACA6tWystPSS1WslKoVsoDk+kFpfGlxakp8bmpuflFlWAxAyBpmmpZq6MAkS7JzMmsSizJzM+DSxsa1AIBAFOx8IhPAAAA";
    let overwritten = [20, 12, 5].map(|hours_ago| SweepJob {
        hours_ago,
        admin_comment: summary,
        ..ON_SLICE
    });
    assert_ne!(type_after(&site(&overwritten, "", ""), ""), "a100");
}
