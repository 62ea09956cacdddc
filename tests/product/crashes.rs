//! After `kill -9` or a full disk, the store opens, every acknowledged run is there, and none is there twice.

use std::{collections::BTreeSet, time::Duration};

use rustix::process::Signal;

use crate::support::{BINARY, Desk, Server, client, node::Node};

const HEADER: &str = "workload,gpu,profile,duration_s\n";

/// Pauses that are spread over `longest` milliseconds, and the same in every run of the test.
fn moments(count: u64, longest: u64) -> impl Iterator<Item = Duration> {
    (1..=count).map(move |n| Duration::from_millis(n * 7919 % longest))
}

fn batch(name: &str, runs: usize) -> String {
    (1..=runs).fold(HEADER.to_string(), |text, seconds| text + &format!("{name},A30,full,{seconds}\n"))
}

fn counts(desk: &Desk, db: &str) -> Vec<u64> {
    desk.json(&format!("history list --history {db}"))["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|w| w["runs"].as_u64().unwrap())
        .collect()
}

#[test]
fn killing_an_import_leaves_all_of_it_or_none() {
    let desk = Desk::new();
    desk.write("big.csv", batch("a", 10_000));
    for pause in moments(12, 900) {
        let import = Server::spawn(desk.program("migtune import big.csv --history h.db"), String::new());
        std::thread::sleep(pause);
        drop(import);
        assert!(!desk.path("h.db").exists() || matches!(counts(&desk, "h.db")[..], [] | [10_000]));
    }
    desk.ok("import big.csv --history h.db");
    assert_eq!(counts(&desk, "h.db"), [10_000]);
}

#[test]
fn killing_a_recording_server_loses_no_acknowledged_run() {
    let node = Node::new(&crate::recording::scenario(&[1]));
    node.process(1, 0, "sim", "/slurm/uid_4242/job_1/step_0", &[]);
    let mut acknowledged = BTreeSet::new();
    for (round, pause) in moments(8, 900).enumerate() {
        let mut server = Server::migtune(node.migtune("serve --record-interval 10ms"));
        let url = format!("{}/runs", server.url);
        let writer = std::thread::spawn(move || {
            let post = |name: &String| {
                client().post(&url).body(batch(name, 1)).send().is_ok_and(|reply| reply.status() == 200)
            };
            (0..2000).map(|n| format!("w{round}-{n}")).take_while(post).collect::<Vec<_>>()
        });
        std::thread::sleep(pause);
        server.stop(Signal::KILL);
        acknowledged.extend(writer.join().unwrap());
    }
    let runs = node.runs("migtune.db");
    let stored: BTreeSet<_> = runs.iter().map(|run| run["workload"].clone()).collect();
    assert!(!acknowledged.is_empty() && stored.is_superset(&acknowledged) && stored.len() == runs.len());
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_refuses_the_import_and_keeps_what_was_there() {
    let desk = Desk::new();
    desk.write("small.csv", batch("a", 10)).write("big.csv", batch("b", 30_000)).write("disk/.keep", "");
    let import = format!("{BINARY} import --history disk/h.db");
    let script = format!(
        "mount -t tmpfs -o size=600k none disk && {import} small.csv && ! {import} big.csv 2>&1 && cp disk/h.db* . && {import} small.csv"
    );
    let printed = desk.write("fill.sh", script).run("unshare --mount sh fill.sh");
    assert!(printed.contains("disk is full") && printed.ends_with("10 already there.\n"), "{printed}");
    assert_eq!(counts(&desk, "h.db"), [10]);
}
