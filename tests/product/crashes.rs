//! After `kill -9` or a full disk, the store opens, every acknowledged run is there, and none is there twice.

use std::{collections::BTreeSet, time::Duration};

use rustix::process::Signal;

use crate::support::{BINARY, Desk, Server, client, eventually, node::Node};

const HEADER: &str = "workload,gpu,profile,duration_s\n";

/// Pauses that are spread over `longest` milliseconds, and the same in every run of the test.
fn moments(count: u64, longest: u64) -> impl Iterator<Item = Duration> {
    (1..=count).map(move |n| Duration::from_millis(n * 7919 % longest))
}

fn batch(name: &str, runs: usize) -> String {
    (1..=runs).fold(HEADER.to_string(), |text, seconds| {
        text + &format!("{name},A30,full,{seconds}\n")
    })
}

fn counts(desk: &Desk, db: &str) -> Vec<u64> {
    desk.json(&format!("history list --history {db}"))["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|w| w["runs"].as_u64().unwrap())
        .collect()
}

/// Whether some process holds SQLite's lock for writing, which is byte 120 of the `-shm` file.
fn is_writing(desk: &Desk) -> bool {
    let Ok(shared) = desk.path("h.db-shm").metadata() else {
        return false;
    };
    let lock = format!(":{} 120 ", std::os::unix::fs::MetadataExt::ino(&shared));
    std::fs::read_to_string("/proc/locks")
        .unwrap()
        .lines()
        .any(|line| line.contains("WRITE") && line.contains(&lock))
}

/// Kills an import once its log holds `bytes`. It is frozen first, so that what is seen of it still holds at the kill.
/// Returns true if the import held the lock for writing when it was killed.
fn kill_import_at(desk: &Desk, bytes: u64) -> bool {
    let mut import = Server::spawn(
        desk.program("migtune import big.csv --history h.db"),
        String::new(),
    );
    let has_written = || {
        desk.path("h.db-wal")
            .metadata()
            .is_ok_and(|log| log.len() >= bytes)
    };
    eventually("the import to write", || {
        (has_written() || import.has_ended()).then_some(())
    });
    import.signal(Signal::STOP);
    let was_writing = has_written() && is_writing(desk);
    import.stop(Signal::KILL);
    was_writing
}

#[test]
fn killing_an_import_in_mid_write_leaves_none_of_it() {
    let desk = Desk::new();
    // Long names make the write outgrow SQLite's cache, so that uncommitted pages reach the disk.
    desk.write("small.csv", batch("a", 10))
        .write("big.csv", batch(&"b".repeat(500), 30_000));
    desk.ok("import small.csv --history h.db");
    for mebibytes in [1, 4, 8] {
        assert!(
            kill_import_at(&desk, mebibytes << 20),
            "the kill did not land in mid-write"
        );
        assert_eq!(counts(&desk, "h.db"), [10]);
    }
    desk.ok("import big.csv --history h.db");
    assert_eq!(counts(&desk, "h.db"), [10, 30_000]);
}

#[test]
fn killing_a_recording_server_loses_no_acknowledged_run() {
    let node = Node::new(&crate::recording::scenario(&[1]));
    node.process(1, 0, "sim", "/slurm/uid_4242/job_1/step_0", &[]);
    let mut acknowledged = BTreeSet::new();
    for (round, pause) in moments(8, 900).enumerate() {
        let mut server = Server::migtune_with_token(node.migtune("serve --record-interval 10ms"));
        let url = format!("{}/runs", server.url);
        let writer = std::thread::spawn(move || {
            let post = |name: &String| {
                client()
                    .post(&url)
                    .bearer_auth(crate::support::TOKEN)
                    .body(batch(name, 1))
                    .send()
                    .is_ok_and(|reply| reply.status() == 200)
            };
            (0..2000)
                .map(|n| format!("w{round}-{n}"))
                .take_while(post)
                .collect::<Vec<_>>()
        });
        std::thread::sleep(pause);
        server.stop(Signal::KILL);
        acknowledged.extend(writer.join().unwrap());
    }
    let runs = node.runs("migtune.db");
    let stored: BTreeSet<_> = runs.iter().map(|run| run["workload"].clone()).collect();
    assert!(!acknowledged.is_empty());
    assert!(stored.is_superset(&acknowledged));
    assert_eq!(stored.len(), runs.len());
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_refuses_the_import_and_keeps_what_was_there() {
    let desk = Desk::new();
    desk.write("small.csv", batch("a", 10))
        .write("big.csv", batch("b", 30_000))
        .write("disk/.keep", "");
    let import = format!("{BINARY} import --history disk/h.db");
    let script = format!(
        "mount -t tmpfs -o size=600k none disk && {import} small.csv && ! {import} big.csv 2>&1 && cp disk/h.db* . && {import} small.csv"
    );
    let printed = desk
        .write("fill.sh", script)
        .run("unshare --mount sh fill.sh");
    assert!(printed.contains("disk is full"), "{printed}");
    assert!(printed.ends_with("10 already there.\n"), "{printed}");
    assert_eq!(counts(&desk, "h.db"), [10]);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_history_that_cannot_be_opened_on_a_full_disk_says_so() {
    let desk = Desk::new();
    desk.write("small.csv", batch("a", 10))
        .write("disk/.keep", "");
    let script = format!(
        "mount -t tmpfs -o size=600k none disk && {BINARY} import small.csv --history disk/h.db && \
         ! cat /dev/zero > disk/filler && ! {BINARY} recommend --history disk/h.db 2>&1"
    );
    let printed = desk
        .write("fill.sh", script)
        .run("unshare --mount sh fill.sh");
    assert!(printed.contains("disk is full"), "{printed}");
    assert!(!printed.contains("must be a SQLite file"), "{printed}");
}
