//! A real slurmctld, slurmdbd and slurmd. The GPUs are /dev/null under other names.

use crate::{
    plan::example_plan,
    support::{Desk, repository},
};

/// What `script` prints beside a cluster that has `nodes` in its slurm.conf.
pub fn in_cluster(desk: &Desk, nodes: &str, script: &str) -> String {
    in_cluster_of(Release::Installed, desk, nodes, script)
}

#[derive(Clone, Copy)]
pub enum Release {
    /// Debian 12's, 22.05.
    Installed,
    /// Debian 13's, 24.11, which `.ci/run` unpacks.
    Newer,
}

pub fn in_cluster_of(release: Release, desk: &Desk, nodes: &str, script: &str) -> String {
    let enter = match release {
        Release::Installed => String::new(),
        Release::Newer => {
            [
                "tests/product/support/in_root.sh",
                "target/tools/debian-13",
                "",
            ]
            .map(repository)
            .join(" ")
                + " bash"
        }
    };
    desk.write(
        "nodes.conf",
        nodes.replace(" Gres=", " NodeAddr=127.0.0.1 Gres="),
    )
    .write("script.sh", script);
    let cluster = repository("tests/product/support/slurm.sh");
    desk.run(&format!(
        "timeout 600 unshare --net --pid --fork --mount-proc --kill-child bash {enter} {cluster} script.sh"
    ))
}

pub fn documented_sacct() -> String {
    let manual = std::fs::read_to_string(repository("docs/start-slurm.md")).unwrap();
    let from_command = &manual[manual.find("SLURM_TIME_FORMAT=%s sacct").unwrap()..];
    from_command.split_once("\nmigtune").unwrap().0.into()
}

#[test]
#[ignore = "needs root, Slurm, munge and MariaDB"]
fn slurm_accepts_a_plans_lines() {
    let desk = Desk::new();
    let lines = desk.ok(&format!("{} --output slurm", example_plan()));
    let (gres, nodes) = lines.split_at(lines.find("# slurm.conf").unwrap());
    let script = "sinfo -hN -o '%N %G'\n\
                  for gres in 2g.20gb:1 a100:1; do sbatch --hold --parsable --gres=gpu:$gres --wrap true; done\n\
                  sacctmgr -nP show tres format=name | grep -c gpu";
    let printed = in_cluster(desk.write("gres.conf", gres), nodes, script);
    let expected: String = nodes
        .lines()
        .filter_map(|line| Some(line.strip_prefix("NodeName=")?.replace("Gres=", "") + "\n"))
        .collect();
    assert_eq!(
        printed,
        format!("{expected}1\n2\n{}\n", lines.matches("gres/gpu").count())
    );
    let log = desk.read("slurmctld.log");
    // A new database has to be told of each TRES. Any other word of GRES is a complaint.
    let said: Vec<_> = log
        .lines()
        .filter(|line| line.to_lowercase().contains("gres"))
        .collect();
    assert!(!said.is_empty(), "{log}");
    assert!(
        said.iter()
            .all(|line| line.ends_with("in the database, creating.")),
        "{log}"
    );
}

#[test]
#[ignore = "needs root, Slurm, munge and MariaDB"]
fn the_documented_sacct_command_gives_runs_and_the_advised_line_gets_its_slice() {
    let desk = Desk::new();
    let sacct = documented_sacct();
    let light = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,scheduler\nw,A100-40GB,full,60,0.01,900,slurm";
    let advice = desk.write("light.csv", light).json("recommend light.csv");
    let request = advice["recommendations"][0]["requests"][0]["text"]
        .as_str()
        .unwrap();
    let devices = desk.path("gpu").display().to_string();
    desk.write("advised", format!("#!/bin/sh\n{request}\nsleep 1\n"))
        .write(
            "gres.conf",
            format!(
                "Name=gpu Type=1g.5gb File={devices}0\nName=gpu Type=a100 File={devices}[1-2]\n"
            ),
        );
    let nodes = "GresTypes=gpu\nAccountingStorageTRES=gres/gpu,gres/gpu:1g.5gb,gres/gpu:a100\n\
                 NodeName=n1 CPUs=8 Gres=gpu:1g.5gb:1,gpu:a100:2\n";
    let script = format!(
        r#"
        for n in 0 1 2; do mknod gpu$n c 1 3; done
        slurmd -D -N n1 &>slurmd.log &
        await sh -c 'sinfo -h | grep -q idle'
        sbatch advised
        sbatch -J fit-20260301 -t 5 --gres=gpu:a100:1 --wrap 'sleep 1'
        sbatch -J 'a|b' --gres=gpu:a100:1 --wrap 'sleep 1; exit 3'
        sbatch -J wide --gres=gpu:a100:2 --wrap 'sleep 1'
        sbatch -J no-gpu --wrap true
        await sh -c '[ "$(sacct -nX -o state | grep -cE "COMPLETED|FAILED")" = 5 ]'
        {sacct}
        "#
    );
    in_cluster(&desk, nodes, &script);
    desk.ok("import jobs.txt --gpu A100-40GB --history h.db");
    let runs = desk.runs("h.db");
    let columns = [
        "workload",
        "profile",
        "outcome",
        "time_limit_s",
        "gpu_count",
    ];
    let facts: Vec<_> = runs
        .iter()
        .map(|run| columns.map(|column| run[column].as_str()).join(","))
        .collect();
    assert_eq!(
        facts,
        [
            "root/advised,1g.5gb,ok,,",
            "root/a|b,full,failed,,",
            "root/fit,full,ok,300,",
            "root/wide,full,ok,,2"
        ]
    );
    assert!(
        runs.iter()
            .all(|run| !run["duration_s"].is_empty() && !run["started_at"].is_empty())
    );
}
