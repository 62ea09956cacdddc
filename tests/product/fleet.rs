//! Replicas on one PostgreSQL.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::support::{Desk, client, eventually, postgres::Postgres, prometheus::backfilled};

const CLIENTS: usize = 64;
const MOST_REQUESTS_EACH: usize = 5000;

/// With `--release --nocapture` this also prints the rate and the p99 of the requests.
#[test]
#[ignore = "needs PostgreSQL"]
fn under_load_a_database_crash_and_a_killed_replica_lose_and_double_nothing() {
    let desk = Desk::new();
    let mut postgres = Postgres::new();
    let mut replicas =
        [(); 2].map(|()| desk.serve(&format!("serve --no-sampling --history {}", postgres.url)));
    let urls = replicas.each_ref().map(|replica| replica.url.clone());
    let stop = AtomicBool::new(false);
    let written = AtomicUsize::new(0);
    // Each writes a run until it is acknowledged, on either replica, and then reads its own advice from both.
    // The replica that acknowledged a run must show it at once.
    let one_client = |me: usize| {
        let mut acknowledged = 0;
        let mut answers = Vec::new();
        let mut acknowledged_by = None;
        for turn in 0..MOST_REQUESTS_EACH {
            if stop.load(Relaxed) {
                break;
            }
            let url = &urls[(turn + turn / 4) % 2];
            let sent = Instant::now();
            let request = match turn % 4 {
                0 => client()
                    .post(format!("{url}/runs"))
                    .bearer_auth(crate::support::TOKEN)
                    .body(format!(
                        "workload,gpu,profile,duration_s\nw{me},A30,full,{}",
                        acknowledged + 1
                    )),
                _ => client().get(format!("{url}/recommend?workload=w{me}")),
            };
            let Ok(reply) = request
                .send()
                .and_then(|reply| reply.error_for_status()?.json::<serde_json::Value>())
            else {
                std::thread::sleep(Duration::from_millis(20));
                continue;
            };
            answers.push((sent, sent.elapsed()));
            if turn % 4 == 0 {
                acknowledged += 1;
                acknowledged_by = Some(url);
                written.fetch_add(1, Relaxed);
            } else if acknowledged_by == Some(url) {
                assert!(reply["recommendations"][0]["runs"].as_u64().unwrap() >= acknowledged);
            }
        }
        (acknowledged, answers)
    };
    let progress = |more| {
        let goal = written.load(Relaxed) + more;
        eventually("writes to be acknowledged", || {
            (written.load(Relaxed) >= goal).then(Instant::now)
        })
    };
    let started = Instant::now();
    let (calm_until, outcomes) = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS)
            .map(|me| scope.spawn(move || one_client(me)))
            .collect();
        let calm_until = progress(1200);
        postgres.crash();
        postgres.start();
        progress(200);
        replicas[0].stop(Signal::KILL);
        progress(200);
        stop.store(true, Relaxed);
        (
            calm_until,
            clients
                .into_iter()
                .map(|client| client.join().unwrap())
                .collect::<Vec<_>>(),
        )
    });
    for (phase, until) in [
        ("before the faults", calm_until),
        ("with the faults", Instant::now()),
    ] {
        let mut times: Vec<_> = outcomes
            .iter()
            .flat_map(|(_, answers)| answers)
            .filter(|(sent, _)| *sent < until)
            .map(|(_, took)| *took)
            .collect();
        times.sort();
        println!(
            "{phase}: {:.0} requests/s, p99 {:?}",
            times.len() as f64 / (until - started).as_secs_f64(),
            times[times.len() * 99 / 100]
        );
    }
    let runs = desk.runs(&postgres.url);
    let stored: BTreeSet<_> = runs
        .iter()
        .map(|run| format!("{} {}", run["workload"], run["duration_s"]))
        .collect();
    let acknowledged: BTreeSet<_> = outcomes
        .iter()
        .enumerate()
        .flat_map(|(me, (count, _))| (1..=*count).map(move |n| format!("w{me} {n}")))
        .collect();
    assert!(acknowledged.len() >= 1600);
    assert!(stored.is_superset(&acknowledged));
    assert_eq!(stored.len(), runs.len());
    assert_eq!(replicas[1].get("/readyz").0, 200);
}

#[test]
#[ignore = "needs PostgreSQL and Prometheus"]
fn replicas_follow_one_prometheus_without_duplicates() {
    let desk = Desk::new();
    let postgres = Postgres::new();
    let start = chrono::Utc::now().timestamp() - 30 * 3600;
    let sample = |minute: i64| {
        format!(
            "DCGM_FI_DEV_GPU_UTIL{{UUID=\"a\",modelName=\"NVIDIA A30\",hpc_job=\"{}\"}} 9 {}\n",
            1 + minute / 60,
            start + 60 * minute
        )
    };
    let prometheus = backfilled(
        &desk,
        &[(0..24 * 60).map(sample).collect::<String>() + "# EOF\n"],
        "",
    );
    let follow = format!(
        "serve --history {} --prometheus {} --since 2d --record-interval 200ms",
        postgres.url, prometheus.url
    );
    let replicas = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(|| desk.serve(&follow)))
            .map(|thread| thread.join().unwrap())
    });
    for replica in &replicas {
        replica.scrape_until("all the advice", |s| {
            s.is_up("prometheus") && s.values("migtune_workload_info", &[]).len() == 24
        });
    }
    let runs = desk.runs(&postgres.url);
    assert_eq!(runs.len(), 24, "{runs:?}");
    assert!(
        runs.iter().all(|run| run["duration_s"] == "3540"),
        "{runs:?}"
    );
}

#[test]
fn retention_deletes_old_runs_but_not_undated_ones_or_the_reference() {
    let desk = Desk::new();
    desk.write("runs.csv", "workload,gpu,profile,duration_s,started_at\nw,A30,full,9,2020-01-01\nw,A30,1g.6gb,9,2020-01-02\nw,A30,1g.6gb,9,2020-01-03\nw,A30,2g.12gb,9,");
    desk.ok("import runs.csv --history migtune.db");
    assert!(
        desk.fails(2, "serve --retention 3m")
            .contains("at least a day")
    );
    desk.serve("serve --no-sampling --retention 90d")
        .scrape_until("a round", |s| s.is_up("advice"));
    assert_eq!(
        desk.runs("migtune.db")
            .iter()
            .map(|run| run["profile"].as_str())
            .collect::<Vec<_>>(),
        ["2g.12gb", "full", "1g.6gb"]
    );
}
