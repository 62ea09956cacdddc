//! The Lua module, in Lua and in a real slurmctld. The GPUs are /dev/null under other names.

use crate::{
    policy::{desk, light},
    slurm::{documented_sacct, in_cluster},
    support::{BINARY, Desk, repository},
};

const POLICY: &str = "policy runs.csv --for slurm --nodes nodes.yaml";
const ODD_NAME: &str = r#"a"]]'\ %s --[[x"#;

/// What `script` prints in a cluster whose job_submit.lua calls migtune.lua.
fn with_policy(desk: &Desk, script: &str) -> String {
    let calling = std::fs::read_to_string(repository("deploy/slurm/job_submit.lua")).unwrap();
    let devices = desk.path("gpu").display().to_string();
    desk.write("job_submit.lua", calling).write(
        "gres.conf",
        format!("Name=gpu Type=1g.5gb File={devices}0\nName=gpu Type=a100 File={devices}[1-2]\n"),
    );
    let nodes = "JobSubmitPlugins=lua\nGresTypes=gpu\nAccountingStorageTRES=gres/gpu,gres/gpu:1g.5gb,gres/gpu:a100\n\
        NodeName=n[1-2] CPUs=8 Gres=gpu:1g.5gb:1,gpu:a100:2\n";
    // Slurm tells a changed script by the second of its change.
    let functions = format!(
        r#"renew() {{ sleep 1.1; {BINARY} "$@" >migtune.lua 2>>renew.log; touch job_submit.lua; }}
        asks() {{ id=$(sbatch --hold --parsable "$@" --wrap true 2>said); scontrol show job $id | grep -oP '^ +TresPer\w+=\K.*' | tr '\n' ' '; grep -c migtune: said || true; }}
        "#
    );
    in_cluster(desk, nodes, &format!("{functions}{script}"))
}

#[test]
#[ignore = "needs root, Slurm, munge, MariaDB and Lua"]
fn every_way_to_ask_for_one_gpu_is_advised_or_rewritten_and_no_other() {
    let odd = format!("\"root/{}\"", ODD_NAME.replace('"', "\"\""));
    let desk = desk(
        &[
            light("root/fit", "batch"),
            light("root/wrap", "batch"),
            light(&odd, "batch"),
        ]
        .concat(),
    );
    let slice = "gres:gpu:1g.5gb:1 1";
    let advised = "gres:gpu:1 1";
    let cases = [
        ("-J fit --gres=gpu", slice),
        ("-J fit-20260301 --gres=gpu:1", slice),
        ("-J fit --gres=gpu:a100", slice),
        ("-J fit --gres=gpu:a100:1", slice),
        ("-J fit --gpus=1", slice),
        ("-J fit --gpus-per-node=a100:1", slice),
        ("-J fit --gpus-per-task=1 -n1", slice),
        ("-J fit --gpus-per-socket=1 --sockets-per-node=1", slice),
        ("-J fit --gres=gpu:1 --cpus-per-gpu=2 -t 120", slice),
        ("-J \"$(cat odd)\" --gres=gpu:1", slice),
        ("--gres=gpu:1 --comment=migtune=apply", slice),
        ("--gres=gpu:1", advised),
        ("-J fit --gres=gpu:1 -t 30", advised),
        ("-J fit --gres=gpu:1 -t 120 --time-min 30", advised),
        ("-J fit --gres=gpu:1 -a 1-16", advised),
        ("-J fit --gres=gpu:1 --threads-per-core=1", slice),
        ("-J fit --gres=gpu:1 --sockets-per-node=2", advised),
        ("-J fit --gres=gpu:1 -w n1", advised),
        ("-J fit --gres=gpu:1 -x n1", advised),
        ("-J fit --gres=gpu:1 --exclusive", advised),
        ("-J fit --gres=gpu:1 --comment=migtune=off", "gres:gpu:1 0"),
        (
            "-J fit --gres=gpu:1 --export=ALL,MIGTUNE_WORKLOAD=x",
            "gres:gpu:1 0",
        ),
        ("-J other --gres=gpu:1", "gres:gpu:1 0"),
        ("-J fit --gres=gpu:2", "gres:gpu:2 1"),
        ("-J fit --gres=gpu:1 -N2", advised),
        ("-J fit --gpus-per-task=1 -n2", advised),
        ("-J fit --gres=gpu:1g.5gb:1", "gres:gpu:1g.5gb:1 0"),
        ("-J fit", "0"),
    ];
    let plain = "asks -J fit --gres=gpu:1\n";
    let steps = [
        (plain.to_string(), "gres:gpu:1 0"),
        (format!("renew {POLICY}; {plain}"), advised),
        (
            format!("renew {POLICY} --mode apply --valid-for 1s; sleep 2.1; {plain}"),
            "gres:gpu:1 0",
        ),
        (
            format!("sleep 1.1; echo 'return {{' >migtune.lua; touch job_submit.lua; {plain}"),
            "gres:gpu:1 0",
        ),
        (format!("renew {POLICY} --mode apply; {plain}"), slice),
    ];
    let all = steps
        .into_iter()
        .chain(cases.map(|(flags, expected)| (format!("asks {flags}\n"), expected)))
        .collect::<Vec<_>>();
    let printed = with_policy(
        desk.write("odd", ODD_NAME),
        &all.iter()
            .map(|(line, _)| line.as_str())
            .collect::<String>(),
    );
    assert_eq!(printed.lines().count(), all.len(), "{printed}");
    for ((line, expected), got) in all.iter().zip(printed.lines()) {
        assert_eq!(got, *expected, "{line}");
    }
}

#[test]
#[ignore = "needs root, Slurm, munge, MariaDB and Lua"]
fn a_job_goes_to_its_slice_fails_there_and_is_back_on_a_whole_gpu() {
    let desk = desk("");
    let sacct = documented_sacct();
    // Fake GPUs give no readings, so the script makes some up. These jobs take seconds, so their memory is declared.
    desk.write(
        "t.yaml",
        "targets: [{workload: '*', memory: 1GiB, max_duration: 10m}]",
    );
    let script = format!(
        r#"
        for n in 0 1 2; do mknod gpu$n c 1 3; done
        slurmd -D -N n1 &>slurmd.log &
        await sh -c 'sinfo -h | grep -q idle'
        run() {{ sbatch --wait -J fit --gres=gpu:a100:1 --wrap "sleep 2; exit $1" &>/dev/null || true; }}
        learn() {{
          await sh -c '! sacct -nX -o state | grep -qE "RUNNING|PENDING" && [ "$(sacct -nX | wc -l)" = '$1' ]'
          {sacct}
          sed -i -E '/\.batch\|/s/^(([^|]*\|){{13}})/\1gres\/gpuutil=2,/' jobs.txt
          {BINARY} import jobs.txt --gpu A100-40GB --history h.db >/dev/null
          renew policy --history h.db --for slurm --mode apply --nodes nodes.yaml --targets t.yaml
        }}
        run 0; sbatch --wait -J waits --gres=gpu:a100:1 --wrap 'sleep 2' >/dev/null; learn 2
        run 0; learn 3
        run 1
        sbatch -J in-the-way --gres=gpu:1g.5gb:1 --wrap 'sleep 60' >/dev/null
        await sh -c 'squeue -h -t R | grep -q in-the'
        sbatch -J waits --gres=gpu:1 --wrap true &>/dev/null
        scancel -n waits; scancel -n in-the-way; learn 6
        run 0; learn 7
        "#
    );
    with_policy(&desk, &script);
    let facts: Vec<_> = desk
        .runs("h.db")
        .iter()
        .map(|run| {
            ["workload", "profile", "outcome", "policy"]
                .map(|c| run[c].as_str())
                .join(" ")
        })
        .collect();
    assert_eq!(
        facts[..4],
        [
            "full ok ",
            "1g.5gb ok apply",
            "1g.5gb failed apply",
            "full ok "
        ]
        .map(|run| format!("root/fit {run}"))
    );
    // The job that was cancelled after a short wait for its slice has left no run.
    assert_eq!(facts[5..], ["root/waits full ok "]);
}

#[test]
#[ignore = "needs Lua"]
fn the_key_at_submission_is_the_name_that_the_recorder_gives() {
    let conventions: toml::Table =
        std::fs::read_to_string(repository("src/schedulers/slurm/conventions.toml"))
            .unwrap()
            .parse()
            .unwrap();
    let batch = conventions["convention"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|convention| convention["kind"].as_str() == Some("batch"));
    let mut jobs = Vec::new();
    for convention in batch {
        let texts = convention["examples"]
            .as_array()
            .unwrap()
            .iter()
            .map(|example| example[0].as_str().unwrap());
        jobs.extend(texts.map(|text| {
            if convention.get("labels").is_some() {
                ("x", text)
            } else {
                (text, "")
            }
        }));
    }
    let stamped = [
        "a_2026-03-01_1200",
        "a-20260301t120000",
        "a.123456.7654321",
        "a-0123456789ab",
        "a-50",
        "123456",
        "-123456",
    ];
    jobs.extend(
        stamped
            .into_iter()
            .chain(["a-0f3c1a52-7b1e-4c0a-9d55-1c2e3f4a5b6c"])
            .map(|name| (name, "")),
    );
    let rows: String = jobs
        .iter()
        .zip(10..)
        .map(|((name, comment), id)| {
            format!("{id}|u|COMPLETED|17960000{id}|60|gres/gpu=1|{comment}|{name}\n")
        })
        .collect();
    let desk = desk(&light("u/fit", "batch"));
    desk.write(
        "jobs.txt",
        format!("JobIDRaw|User|State|Start|ElapsedRaw|AllocTRES|Comment|JobName\n{rows}"),
    )
    .ok("import jobs.txt --gpu A30 --history h.db");
    let mut recorded = desk.runs("h.db");
    assert_eq!(recorded.len(), jobs.len());
    recorded.sort_by_key(|run| run["job_id"].clone());
    let calls: String = jobs
        .iter()
        .map(|(name, comment)| {
            format!("print(m.workload_of({{user_name = 'u', name = [[{name}]], comment = [[{comment}]]}}))\n")
        })
        .collect();
    let keys = desk
        .write("migtune.lua", desk.ok(POLICY))
        .write("t.lua", format!("m = dofile('migtune.lua')\n{calls}"))
        .run("lua5.1 t.lua");
    assert_eq!(
        keys.lines().collect::<Vec<_>>(),
        recorded
            .iter()
            .map(|run| run["workload"].as_str())
            .collect::<Vec<_>>()
    );
}

#[test]
#[ignore = "needs Lua"]
fn a_job_whose_step_asks_for_a_gpu_again_keeps_its_request() {
    let desk = desk(&light("u/fit", "batch"));
    let script = "slurm = {log_user = function() end}
        for _, options in ipairs({'', '--gres=gpu:a100:1', '-G a100:1', '-Ga100:1', '--tres-per-task=gres/gpu:a100=1'}) do
          local job = {user_name = 'u', name = 'fit', tres_per_node = 'gres/gpu:1', script = 'srun ' .. options .. ' x'}
          dofile('migtune.lua').submit(job)
          io.write(job.admin_comment and 'moved ' or 'kept ')
        end";
    desk.write("migtune.lua", desk.ok(&format!("{POLICY} --mode apply")))
        .write("t.lua", script);
    assert_eq!(desk.run("lua5.1 t.lua"), "moved kept kept kept kept ");
}

#[test]
#[ignore = "needs Lua"]
fn one_job_in_eight_is_a_trial_in_the_sites_own_spelling() {
    let desk = desk(&light("u/fit", "batch").replace("0.005", ""));
    let module = desk.ok(&format!(
        "{POLICY} --mode apply --trials --gres 3g.20gb=small --partition 3g.20gb=mig"
    ));
    let script = "slurm = {log_user = function() end}
        local m, tried = dofile('migtune.lua'), 0
        for _ = 1, 8000 do
          local job = {user_name = 'u', name = 'fit', tres_per_job = 'gres/gpu=1', script = 'x'}
          m.submit(job, {mig = {max_time = 4294967295}})
          if job.partition then tried, last = tried + 1, job end
        end
        print(math.abs(tried - 1000) < 200, last.tres_per_job, last.partition, (last.admin_comment:gsub('=%d+:', '=NOW:')))";
    let printed = desk
        .write("migtune.lua", module)
        .write("t.lua", script)
        .run("lua5.1 t.lua");
    assert_eq!(
        printed,
        "true\tgres/gpu:small:1\tmig\tmigtune=trial_A100-40GB_3g.20gb migtune-was=TresPerjob=gres/gpu=1 migtune-sent=NOW:small:mig\n"
    );
}
