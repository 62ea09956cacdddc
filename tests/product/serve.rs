//! The JSON routes of `migtune serve`.

use rustix::process::Signal;

use crate::support::{Desk, Server, eventually, postgres::Postgres, repository};

#[test]
fn posted_runs_give_the_advice_of_the_command_line() {
    let desk = Desk::new();
    let example = repository("examples/synthetic-cluster.csv");
    let mut server = desk.serve("serve");
    assert_eq!(server.get("/healthz").0, 200);
    assert_eq!(
        server.get("/recommend").1["recommendations"],
        serde_json::json!([])
    );
    let body = std::fs::read(&example).unwrap();
    assert!(
        server.post("/runs", body.clone()).1["added"]
            .as_u64()
            .unwrap()
            > 50
    );
    assert_eq!(server.post("/runs", body).1["added"], 0);
    assert_eq!(
        server.get("/workloads").1["workloads"][0]["workload"],
        "ann/hyperparam-sweep"
    );
    let expected = desk.json(&format!(
        "recommend {example} --workload 'search/*' --target 2h --confidence 0.95"
    ));
    assert_eq!(
        server.get("/recommend?workload=search/*&target=2h&confidence=0.95"),
        (200, expected)
    );
    assert_eq!(server.stop(Signal::TERM), Some(0));
}

#[test]
fn errors_are_json_with_their_status_and_cause() {
    let desk = Desk::new();
    let server = desk.serve("serve");
    let mislabelled = crate::support::client()
        .post(format!("{}/runs", server.url))
        .bearer_auth(crate::support::TOKEN)
        .header("content-type", "text/csv")
        .body("[]");
    assert_eq!(mislabelled.send().unwrap().status(), 415);
    for ((status, body), expected, cause) in [
        (server.get("/recommend?targets=/etc/passwd"), 400, "targets"),
        (server.get("/recommend?target=soon"), 400, "soon"),
        (server.get("/recommend?target=1h&target=2h"), 400, "target"),
        (server.get("/recommend?workload=none"), 404, "none"),
        (server.get("/nothing"), 404, "no such route"),
        (server.get("/runs"), 405, "another method"),
        (
            server.post(
                "/runs",
                r#"{"workload": "a", "gpu": "A30", "profile": "9g"}"#,
            ),
            400,
            "column profile",
        ),
        (server.post("/runs", ""), 400, "is empty"),
    ] {
        assert_eq!(status, expected, "{status} {body}");
        assert!(
            body["error"].as_str().unwrap().contains(cause),
            "{status} {body}"
        );
    }
}

#[test]
fn writes_that_wait_for_the_history_leave_the_probe_and_reads_free() {
    let desk = Desk::new();
    let server = desk.serve("serve --history h.db");
    let other_writer = rusqlite::Connection::open(desk.path("h.db")).unwrap();
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let write = |n: usize| {
        server
            .post("/runs", format!("workload,gpu,profile\nw{n},A30,full\n"))
            .0
    };
    std::thread::scope(|scope| {
        let writes: Vec<_> = (0..12).map(|n| scope.spawn(move || write(n))).collect();
        // Long enough for the writes to arrive. If they took every connection, these would fail or hang.
        for _ in 0..20 {
            std::thread::sleep(std::time::Duration::from_millis(50));
            assert_eq!(server.get("/readyz").0, 200);
            assert_eq!(server.get("/workloads").0, 200);
        }
        assert!(writes.iter().all(|write| !write.is_finished()));
        other_writer.execute_batch("COMMIT").unwrap();
        writes
            .into_iter()
            .for_each(|write| assert_eq!(write.join().unwrap(), 200));
    });
    assert_eq!(desk.runs("h.db").len(), 12);
}

#[test]
fn without_tls_it_needs_no_certificate_authorities() {
    let desk = Desk::new();
    let mut serve = desk
        .write("none.pem", "")
        .program("migtune serve --prometheus http://127.0.0.1:1");
    serve
        .env("SSL_CERT_FILE", desk.path("none.pem"))
        .env("SSL_CERT_DIR", desk.path("none"));
    assert_eq!(Server::migtune(serve).get("/readyz").0, 200);
}

#[test]
fn usage_for_a_period_leaves_out_only_what_has_nothing_in_it() {
    let desk = Desk::new();
    let rows = "u/old,A30,full,3600,2026-01-01\nu/new,A30,full,7200,2026-03-02\nv/mixed,A30,full,60,2026-01-01\n\
                v/mixed,A30,full,60,\nw/long,A30,full,172800,2026-02-28\n";
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,duration_s,started_at\n{rows}"),
    )
    .ok("import runs.csv --history migtune.db");
    let served = desk
        .serve("serve --no-sampling")
        .get("/usage?since=2026-03-01&until=2026-03-05")
        .1;
    assert_eq!(served["total"]["held_gpu_hours"].as_f64(), Some(26.0));
    assert_eq!(served["runs_uncounted"].as_u64(), Some(1));
    assert_eq!(
        served,
        desk.json("usage --history migtune.db --since 2026-03-01 --until 2026-03-05")
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_postgresql_down_no_route_serves_an_old_answer() {
    let desk = Desk::new();
    let mut postgres = Postgres::new();
    let server = desk.serve(&format!("serve --no-sampling --history {}", postgres.url));
    postgres.crash();
    eventually("the server to notice", || {
        (server.get("/readyz").0 == 503).then_some(())
    });
    let said = [
        "/recommend",
        "/workloads",
        "/usage",
        "/plan",
        "/policy?for=slurm",
    ];
    let said = std::thread::scope(|scope| {
        said.map(|path| scope.spawn(|| server.get(path)))
            .map(|asked| asked.join())
    });
    for (status, problem) in said.map(Result::unwrap) {
        assert_eq!(status, 503, "{problem}");
        assert!(
            problem["error"]
                .as_str()
                .unwrap()
                .starts_with("history postgres://"),
            "{problem}"
        );
    }
    let shown = desk.run(&format!(
        "curl -s -H 'Accept: text/html' {}/usage.html",
        server.url
    ));
    assert!(shown.starts_with("<!DOCTYPE html>"), "{shown}");
    assert!(shown.to_lowercase().contains("history"), "{shown}");
    postgres.start();
    eventually("the history to answer", || {
        (server.get("/workloads").0 == 200).then_some(())
    });
}

#[test]
#[ignore = "needs sqlite3"]
fn a_restored_backup_is_seen_although_the_revision_has_caught_up() {
    let desk = Desk::new();
    let import = |names: &[&str]| {
        let rows: String = names
            .iter()
            .map(|name| format!("{name},A30,full,3600\n"))
            .collect();
        desk.write(
            "runs.csv",
            format!("workload,gpu,profile,duration_s\n{rows}"),
        )
        .ok("import runs.csv --history migtune.db");
    };
    import(&["a"]);
    desk.run("sqlite3 migtune.db '.backup backup.db'");
    import(&["lost"]);
    let server = desk.serve("serve --no-sampling");
    let count = || {
        server.get("/recommend").1["recommendations"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(count(), 2);
    desk.run("sqlite3 -cmd '.timeout 5000' migtune.db '.restore backup.db'");
    import(&["b", "c"]);
    eventually("the restored history", || (count() == 3).then_some(()));
}
