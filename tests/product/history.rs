//! The store. Each check runs on SQLite and on a real PostgreSQL.

use sqlx::{
    AnyConnection, Connection, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

use crate::support::{Desk, eventually, postgres::Postgres, repository};

macro_rules! on_both {
    ($($check:ident),*) => {$(
        mod $check {
            #[test]
            fn sqlite() {
                super::$check(&super::Desk::new(), "a history #1?.db");
            }

            #[test]
            #[ignore = "needs PostgreSQL"]
            fn postgres() {
                super::$check(&super::Desk::new(), &super::Postgres::new().url);
            }
        }
    )*};
}

on_both!(
    imports_count_once,
    an_import_is_all_or_nothing,
    export_loses_nothing,
    rows_of_a_job_merge,
    rows_that_differ_in_any_column_are_all_kept,
    a_job_is_one_run_with_or_without_its_cluster,
    a_job_that_the_fourth_format_doubled_becomes_one,
    runs_that_the_fourth_format_renamed_get_their_own_names_back,
    a_family_is_listed_cleared_and_pruned_as_one_workload,
    pruning_keeps_the_reference,
    a_newer_history_is_refused,
    the_first_format_opens_whole,
    several_processes_upgrade_an_old_history_at_once,
    a_clearing_in_the_third_format_is_kept,
    the_first_formats_recorder_finishes_its_job
);

const HEADER: &str = "workload,gpu,profile,duration_s\n";

fn connected(desk: &Desk, db: &str, work: impl AsyncFnOnce(&mut AnyConnection)) {
    sqlx::any::install_default_drivers();
    let file = url::Url::from_file_path(desk.path(db)).unwrap();
    let url = if db.starts_with("postgres") {
        db.into()
    } else {
        format!("sqlite://{}?mode=rwc", file.path())
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut connection = AnyConnection::connect(&url).await.unwrap();
        work(&mut connection).await;
        connection.close().await.unwrap();
    });
}

fn execute(desk: &Desk, db: &str, sql: &'static str) {
    connected(desk, db, async |connection| {
        _ = sqlx::raw_sql(sql).execute(connection).await.unwrap()
    });
}

fn stored(desk: &Desk, db: &str) -> Vec<String> {
    desk.ok(&format!("history export --history '{db}'"))
        .lines()
        .skip(1)
        .map(String::from)
        .collect()
}

fn imports_count_once(desk: &Desk, db: &str) {
    desk.write("two.csv", format!("{HEADER}a,A30,full,60\na,A30,full,60\n"));
    desk.write(
        "three.csv",
        format!("{HEADER}{}", "a,NVIDIA A30,full,1m\n".repeat(3)),
    );
    let import = |files| desk.ok(&format!("import {files} --history '{db}'"));
    assert!(import("two.csv").starts_with("Added 2 runs"));
    assert!(import("two.csv two.csv").starts_with("Added 0 runs"));
    assert!(import("three.csv").starts_with("Added 1 run;"));
    assert_eq!(
        desk.json(&format!("history list --history '{db}'"))["workloads"][0]["runs"],
        3
    );
    assert_eq!(
        desk.json(&format!("recommend two.csv --history '{db}'"))["recommendations"][0]["runs"],
        3
    );
}

fn an_import_is_all_or_nothing(desk: &Desk, db: &str) {
    desk.write("first.csv", format!("{HEADER}a,A30,full,60\n"))
        .ok(&format!("import first.csv --history '{db}'"));
    desk.write("good.csv", format!("{HEADER}b,A30,full,60\n"))
        .write("bad.csv", format!("{HEADER}c,A30,full,60\nc,A30,full,-1\n"));
    desk.fails(1, &format!("import good.csv bad.csv --history '{db}'"));
    // The store itself fails on the second file, after it has taken the first.
    execute(desk, db, "CREATE UNIQUE INDEX trap ON runs (workload)");
    desk.write("twice.csv", format!("{HEADER}d,A30,full,1\nd,A30,full,2\n"))
        .fails(1, &format!("import good.csv twice.csv --history '{db}'"));
    assert_eq!(stored(desk, db).len(), 1);
}

fn export_loses_nothing(desk: &Desk, db: &str) {
    let every_column = repository("tests/golden/every-column.csv");
    desk.ok(&format!("import {every_column} --history '{db}'"));
    let exported = desk.ok(&format!("history export --history '{db}'"));
    assert_eq!(exported, std::fs::read_to_string(every_column).unwrap());
    assert!(
        desk.write("again.csv", exported)
            .ok(&format!("import again.csv --history '{db}'"))
            .starts_with("Added 0 runs; 0 merged")
    );

    let example = repository("examples/synthetic-cluster.csv");
    desk.ok(&format!("import {example} --history '{db}'"));
    let advice = |source: &str| desk.json(&format!("recommend {source} --workload '*/*'"));
    assert_eq!(advice(&format!("--history '{db}'")), advice(&example));
}

fn rows_of_a_job_merge(desk: &Desk, db: &str) {
    let header = "workload,gpu,profile,job_id,started_at,duration_s,outcome,sm_active\n";
    desk.write(
        "seen.csv",
        format!("{header}a,A30,full,7,2026-01-01 10:00:20,500,running,0.25\n"),
    );
    desk.write(
        "told.csv",
        format!("{header}a,A30,full,7,2026-01-01 10:00:00,600,oom,\na,A30,full,7,2026-01-02 10:00:00,60,ok,\n"),
    );
    for file in ["seen.csv", "told.csv", "seen.csv"] {
        desk.ok(&format!("import {file} --history '{db}'"));
    }
    let runs = stored(desk, db);
    assert_eq!(runs.len(), 2, "{runs:?}");
    assert!(runs[0].starts_with("a,A30,full,600,,,,,,0.25,"), "{runs:?}");
    assert!(runs[0].contains(",oom,"), "{runs:?}");
    assert!(
        desk.ok(&format!("import told.csv seen.csv --history '{db}'"))
            .starts_with("Added 0 runs; 0 merged")
    );
}

fn rows_that_differ_in_any_column_are_all_kept(desk: &Desk, db: &str) {
    for details in ["short,false", "long,false", "short,true", "long,false"] {
        desk.write(
            "run.csv",
            format!("workload,gpu,profile,partition,disrupted\na,A30,full,{details}\n"),
        );
        desk.ok(&format!("import run.csv --history '{db}'"));
    }
    assert_eq!(stored(desk, db).len(), 3);
}

const JOB_IN_CLUSTER: &str =
    "workload,gpu,profile,job_id,started_at,duration_s,cluster\na,A30,full,7,2026-01-01,600,";

fn a_job_is_one_run_with_or_without_its_cluster(desk: &Desk, db: &str) {
    let clusters_after = |cluster| {
        desk.write("job.csv", format!("{JOB_IN_CLUSTER}{cluster}"))
            .ok(&format!("import job.csv --history '{db}'"));
        crate::sources::column(&desk.runs(&format!("'{db}'")), "cluster").join(" ")
    };
    assert_eq!(
        ["", "east", "", "west"].map(clusters_after),
        ["", "east", "east", "east west"]
    );
}

fn pruning_keeps_the_reference(desk: &Desk, db: &str) {
    let old: String = (1..=9)
        .map(|day| format!("a,A30,full,100,2020-01-0{day}\na,A30,2g.12gb,110,2020-02-0{day}\n"))
        .collect();
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,duration_s,started_at\n{old}a,A30,1g.6gb,150,2026-01-01\n"),
    );
    desk.ok(&format!("import runs.csv --history '{db}'"));
    for age in ["6M", "6m"] {
        assert!(
            desk.fails(2, &format!("history prune --before {age} --history '{db}'"))
                .contains("months or minutes")
        );
    }
    assert_eq!(
        desk.ok(&format!(
            "history prune --before 2025-01-01 --dry-run --history '{db}'"
        )),
        "Would delete 12 runs.\n"
    );
    assert_eq!(
        desk.ok(&format!(
            "history prune --before 2025-01-01 --history '{db}'"
        )),
        "Deleted 12 runs.\n"
    );
    assert_eq!(
        desk.json(&format!("recommend --history '{db}'"))["recommendations"][0]["reference_profile"],
        "full"
    );
    assert_eq!(
        desk.ok(&format!(
            "history prune --before 2025-01-01 --forget --history '{db}'"
        )),
        "Deleted 6 runs.\n"
    );
}

fn a_newer_history_is_refused(desk: &Desk, db: &str) {
    desk.write("runs.csv", format!("{HEADER}a,A30,full,60\n"))
        .ok(&format!("import runs.csv --history '{db}'"));
    execute(
        desk,
        db,
        "INSERT INTO _sqlx_migrations SELECT 99, description, installed_on, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1",
    );
    let bytes = || std::fs::read(desk.path(db)).ok();
    let before = bytes();
    desk.write("more.csv", format!("{HEADER}b,A30,full,60\n"));
    assert!(
        desk.fails(1, &format!("import more.csv --history '{db}'"))
            .contains("from a newer migtune")
    );
    assert!(before == bytes());
    execute(desk, db, "DELETE FROM _sqlx_migrations WHERE version = 99");
    assert_eq!(stored(desk, db).len(), 1);
}

fn create_in_first_format(desk: &Desk, db: &str) {
    let schema = include_str!("../golden/format-1/schema.sql").into_sql_str();
    let first = Migrator::with_migrations(vec![Migration::new(
        1,
        "runs".into(),
        MigrationType::Simple,
        schema,
        false,
    )]);
    connected(desk, db, async |connection| {
        first.run(connection).await.unwrap()
    });
    execute(desk, db, include_str!("../golden/format-1/rows.sql"));
}

fn several_processes_upgrade_an_old_history_at_once(desk: &Desk, db: &str) {
    create_in_first_format(desk, db);
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(stored(desk, db).len(), 2));
        }
    });
}

/// The runs of the first format, as a later release left them.
fn create_in_format(version: usize, desk: &Desk, db: &str) {
    let scripts = [
        include_str!("../../migrations/0001_runs.sql"),
        include_str!("../../migrations/0002_kinds.sql"),
        include_str!("../../migrations/0003_llm_servers.sql"),
        include_str!("../../migrations/0004_clearings.sql"),
    ];
    let migration = |(version, sql): (i64, &'static str)| {
        Migration::new(
            version,
            "".into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            false,
        )
    };
    let released = (1..).zip(scripts).take(version).map(migration).collect();
    create_in_first_format(desk, db);
    connected(desk, db, async |connection| {
        Migrator::with_migrations(released)
            .run(connection)
            .await
            .unwrap()
    });
}

fn a_job_that_the_fourth_format_doubled_becomes_one(desk: &Desk, db: &str) {
    create_in_format(4, desk, db);
    // As that release stored JOB_IN_CLUSTER, with the cluster east in its identity.
    let insert = "INSERT INTO runs (identity, ordinal, workload, gpu, profile, outcome, job_id, started_at, duration_s, \
                  cluster) VALUES ('f55f886321a3b5ac69db93b7d2af6aec', 0, 'a', 'A30', 'full', 'ok', '7', 1767225600000, 600, 'east')";
    execute(desk, db, insert);
    let without_cluster = "INSERT INTO runs (identity, ordinal, workload, gpu, profile, outcome, job_id, started_at, \
                           duration_s) VALUES ('052fcfaa1385261801958533c6950a53', 0, 'a', 'A30', 'full', 'ok', '7', 1767225600000, 600)";
    execute(desk, db, without_cluster);
    assert_eq!(stored(desk, db).len(), 3);
    for cluster in ["east", ""] {
        desk.write("job.csv", format!("{JOB_IN_CLUSTER}{cluster}"));
        assert!(
            desk.ok(&format!("import job.csv --history '{db}'"))
                .starts_with("Added 0 runs")
        );
    }
    assert_eq!(stored(desk, db).len(), 3);
}

/// That release put a nightly `stage-1` under `stage` for good, if the first night was imported alone.
fn runs_that_the_fourth_format_renamed_get_their_own_names_back(desk: &Desk, db: &str) {
    create_in_format(4, desk, db);
    let insert = "DELETE FROM runs; INSERT INTO runs (identity, ordinal, workload, gpu, profile, outcome, job_id, \
        started_at, duration_s, name_from) VALUES \
        ('a', 0, 'u/stage', 'A30', 'full', 'ok', '1', 1767225600000, 600, 'name+evidence:u/stage-1'), \
        ('b', 0, 'u/stage', 'A30', 'full', 'ok', '2', 1767312000000, 600, 'name+evidence:u/stage-1'), \
        ('c', 0, 'u/stage', 'A30', 'full', 'ok', NULL, 1767226600000, 600, 'name+evidence:u/stage-2'), \
        ('c', 1, 'u/stage', 'A30', 'full', 'ok', NULL, 1767226600000, 600, 'name+evidence:u/stage-2')";
    execute(desk, db, insert);
    let runs = desk.runs(&format!("'{db}'"));
    assert_eq!(
        crate::sources::column(&runs, "workload"),
        ["u/stage-1", "u/stage-1", "u/stage-2", "u/stage-2"]
    );
    assert_eq!(crate::sources::column(&runs, "name_from"), ["name"; 4]);
    desk.write(
        "again.csv",
        desk.ok(&format!("history export --history '{db}'")),
    );
    assert_eq!(
        desk.ok(&format!("import again.csv --history '{db}'")),
        "Added 0 runs; 0 merged into known runs, 4 already there.\n"
    );
}

fn a_family_is_listed_cleared_and_pruned_as_one_workload(desk: &Desk, db: &str) {
    let rows: String = (1..=20)
        .map(|n| {
            format!(
                "u/exp-{n},A30,full,600,900,{},{n},2026-01-{n:02},name\n",
                if n == 20 { "failed" } else { "ok" }
            )
        })
        .collect();
    desk.write("runs.csv", format!("workload,gpu,profile,duration_s,memory_used_mib,outcome,job_id,started_at,name_from\n{rows}"));
    let on_history = |command: &str| desk.ok(&format!("{command} --history '{db}'"));
    on_history("import runs.csv");
    let listed = desk.json(&format!("history list --history '{db}'"));
    assert_eq!(listed["workloads"][0]["workload"], "u/exp");
    assert_eq!(listed["workloads"][0]["runs"], 20);

    desk.write("again.csv", on_history("history export"));
    assert_eq!(
        on_history("import again.csv"),
        "Added 0 runs; 0 merged into known runs, 20 already there.\n"
    );
    assert_eq!(
        on_history("history clear-failures --workload u/exp"),
        "Cleared 1 workload.\n"
    );
    assert_eq!(desk.runs(&format!("'{db}'"))[19]["cleared"], "true");
    assert_eq!(
        on_history("history prune --before 2026-01-11 --workload u/exp"),
        "Deleted 10 runs.\n"
    );
}

fn a_clearing_in_the_third_format_is_kept(desk: &Desk, db: &str) {
    create_in_format(3, desk, db);
    execute(desk, db, "UPDATE runs SET outcome = 'failed'");
    execute(
        desk,
        db,
        "INSERT INTO cleared SELECT MIN(workload), 9000000000000 FROM runs",
    );
    let mut runs = desk.runs(&format!("'{db}'"));
    runs.sort_by_key(|run| run["workload"].clone());
    assert_eq!([&runs[0]["cleared"], &runs[1]["cleared"]], ["true", ""]);
}

fn the_first_formats_recorder_finishes_its_job(desk: &Desk, db: &str) {
    create_in_first_format(desk, db);
    let cursor = concat!(
        "INSERT INTO cursors VALUES ('node n', 3720000, '",
        include_str!("../golden/format-1/recorder.json"),
        "')"
    );
    execute(desk, db, cursor);
    let _server = desk.serve(&format!(
        "serve --history '{db}' --node-name n --nvml-library none"
    ));
    let find = || {
        desk.runs(&format!("'{db}'"))
            .into_iter()
            .find(|run| run["workload"] == "ml/train")
    };
    let run = eventually("the open job to be stored", find);
    assert_eq!(
        [&run["duration_s"], &run["gr_engine_active"]],
        ["3120", "0.25"]
    );
}

fn the_first_format_opens_whole(desk: &Desk, db: &str) {
    create_in_first_format(desk, db);
    let written = include_str!("../golden/format-1/runs.csv");
    let read = desk.runs(&format!("'{db}'"));
    assert_eq!(read.len(), 2);
    let written_rows = crate::support::rows(written);
    assert_eq!(written_rows.len(), 2);
    for (written, read) in written_rows.iter().zip(&read) {
        assert!(
            written.iter().all(|(column, value)| read[column] == *value),
            "{read:?}"
        );
    }
    // Its rows keep their identities.
    assert!(
        desk.write("again.csv", written)
            .ok(&format!("import again.csv --history '{db}'"))
            .starts_with("Added 0 runs; 0 merged")
    );
}

#[test]
fn a_file_that_is_no_history_is_named_and_left_alone() {
    let desk = Desk::new();
    let runs = format!("{HEADER}{}", "a,A30,full,60\n".repeat(99));
    let error = desk
        .write("runs.csv", &runs)
        .fails(1, "import runs.csv --history runs.csv");
    assert!(error.contains("not a database"), "{error}");
    assert_eq!(desk.read("runs.csv"), runs, "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_import_into_a_new_postgresql_does_not_scan_what_it_has_added() {
    let desk = Desk::new();
    let postgres = Postgres::new();
    let rows: String = (1..=60_000)
        .map(|seconds| format!("w,A30,full,{seconds}\n"))
        .collect();
    desk.write("runs.csv", format!("{HEADER}{rows}"))
        .ok(&format!("import runs.csv --history {}", postgres.url));
    let sql =
        "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'runs' AND n_tup_ins = 60000";
    let scanned: u64 = eventually("the statistics", || {
        desk.run(&format!("psql {} -Atc \"{sql}\"", postgres.url))
            .trim()
            .parse()
            .ok()
    });
    assert_eq!(scanned, 0);
}
