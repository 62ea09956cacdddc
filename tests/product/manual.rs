//! Runs the commands in the manual's `sh` and `console` blocks. A `console` block must show what they print.

use std::{fs, path::Path};

use crate::support::{
    BINARY, Desk, Server, client, files_in, postgres::Postgres, prometheus::backfilled, repository,
};

/// These need a GPU, a cluster or a node to install on, or are the build and the tests themselves.
/// guides.rs runs those that are in a guide.
const NOT_RUN: [&str; 12] = [
    "sbatch ",
    "nvidia-smi ",
    "kubectl ",
    "scontrol ",
    "helm ",
    "docker ",
    "SLURM_TIME_FORMAT=%s sacct ",
    "condor_history ",
    "packaging/build",
    "MIGTUNE_WORKLOAD=",
    "migtune trial ",
    "cargo test",
];
const PROMETHEUS: &str = "http://prometheus:9090";
const POSTGRES: &str = "postgres://db/migtune";

fn pages() -> Vec<String> {
    [
        vec![repository("README.md")],
        files_in(Path::new(&repository("docs")), ".md"),
    ]
    .concat()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect()
}

fn commands(page: &str) -> Vec<String> {
    let text = blocks(&fs::read_to_string(page).unwrap(), "sh")
        .concat()
        .replace("\\\n", "");
    let lines = text.lines().map(|line| {
        line.split("  #")
            .next()
            .unwrap()
            .trim()
            .replace("cargo run --", "migtune")
    });
    lines
        // A line with sudo anywhere in it would change the machine that runs the tests.
        .filter(|line| !line.contains("sudo "))
        .filter(|line| !line.is_empty() && !NOT_RUN.iter().any(|start| line.starts_with(start)))
        .collect()
}

fn needs_a_server(command: &str) -> bool {
    [PROMETHEUS, POSTGRES, "sqlite3 ", "curl "]
        .into_iter()
        .any(|sign| command.contains(sign))
}

/// A folder with made-up files under the names that the manual uses.
fn readers_desk() -> Desk {
    let desk = Desk::new();
    let example = |name: &str| fs::read(repository(&format!("examples/{name}"))).unwrap();
    // A copy, since answers say how old a listing's file is.
    desk.run(&format!("cp -r {} examples", repository("examples")));
    let ad = r#"[{"ClusterId": 1, "ProcId": 0, "Owner": "ann", "Cmd": "fit", "RequestGPUs": 1, "JobStatus": 4, "ExitCode": 0,
        "JobCurrentStartDate": 1772409600, "CompletionDate": 1772413200}]"#;
    desk.write("runs.csv", example("synthetic-cluster.csv"))
        .write("targets.yaml", example("targets.yaml"));
    desk.write("jobs.txt", example("synthetic-sacct.txt"))
        .write("jobs.json", ad);
    desk.write("site.txt", example("synthetic-scontrol.txt"))
        .write("site.yaml", example("synthetic-kubectl.yaml"));
    desk.write(
        "resnet50.csv",
        "Concurrency,Inferences/Second,p95 latency\n1,200,5000\n",
    );
    desk.write(
        "result.json",
        r#"{"model_id": "m", "request_throughput": 4, "p95_e2el_ms": 900}"#,
    );
    desk.ok("import runs.csv --history migtune.db");
    desk
}

fn shell(desk: &Desk, command: &str) -> String {
    let folder = Path::new(BINARY).parent().unwrap().display();
    desk.write(
        "line.sh",
        format!("set -eo pipefail\nPATH='{folder}':$PATH\n{command}\n"),
    )
    .run("bash line.sh")
}

#[test]
fn the_commands_that_need_no_server_succeed() {
    let mut count = 0;
    for page in pages() {
        let desk = readers_desk();
        for command in commands(&page)
            .into_iter()
            .filter(|command| !needs_a_server(command))
        {
            if command.starts_with("migtune serve") {
                let server = Server::migtune(desk.program(&command));
                assert_eq!(
                    client().get(&server.url).send().unwrap().status(),
                    200,
                    "{command}"
                );
            } else {
                shell(&desk, &command);
            }
            count += 1;
        }
    }
    assert!(count >= 15, "only {count} commands were found");
}

/// A made-up pod that worked for the last two hours.
fn recent_pod() -> String {
    let labels = r#"UUID="GPU-a",gpu="0",modelName="NVIDIA A100-SXM4-80GB",Hostname="n",namespace="ml",pod="train-x7k2p""#;
    let now = chrono::Utc::now().timestamp();
    let series = |(name, value)| {
        (0..=120)
            .rev()
            .map(move |ago| format!("DCGM_FI_{name}{{{labels}}} {value} {}\n", now - 60 * ago))
    };
    [("DEV_FB_USED", 3000.0), ("PROF_SM_ACTIVE", 0.02)]
        .into_iter()
        .flat_map(series)
        .chain(["# EOF\n".into()])
        .collect()
}

#[test]
#[ignore = "needs Prometheus, PostgreSQL, sqlite3 and curl"]
fn the_commands_that_need_a_server_succeed() {
    let desk = readers_desk();
    let postgres = Postgres::new();
    let prometheus = backfilled(&desk, &[recent_pod()], "");
    let server = desk.serve("serve --no-sampling --history migtune.db --nodes site.yaml");
    let addresses = [
        (PROMETHEUS, &prometheus.url),
        (POSTGRES, &postgres.url),
        ("http://127.0.0.1:9480", &server.url),
    ];
    let commands: Vec<_> = pages()
        .iter()
        .flat_map(|page| commands(page))
        .filter(|command| needs_a_server(command))
        .collect();
    assert!(commands.len() >= 6, "{commands:?}");
    for command in commands {
        shell(
            &desk,
            &addresses.iter().fold(command, |command, (written, real)| {
                command.replace(written, real)
            }),
        );
    }
}

/// With UPDATE_GOLDEN set, it rewrites the blocks instead.
#[test]
fn console_blocks_show_what_their_command_prints() {
    let desk = readers_desk();
    let mut count = 0;
    for page in pages() {
        let written = fs::read_to_string(&page).unwrap();
        let mut real = written.clone();
        for block in blocks(&written, "console") {
            let prompt = block.lines().next().unwrap();
            real = real.replace(
                block,
                &format!(
                    "{prompt}\n{}",
                    shell(&desk, prompt.strip_prefix("$ ").unwrap())
                ),
            );
            count += 1;
        }
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            fs::write(&page, &real).unwrap();
        }
        assert_eq!(fs::read_to_string(&page).unwrap(), real, "{page}");
    }
    assert!(count >= 4);
}

#[test]
fn the_manual_stays_short() {
    let mut words = 0;
    for page in pages() {
        let text = fs::read_to_string(page).unwrap();
        words += text.split_whitespace().count();
    }
    assert!(words < 16_000, "the manual has {words} words");
}
