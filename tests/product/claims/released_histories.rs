//! Every history that a release stored still opens whole, and can be written to. See tests/data/releases/README.md.

use axum::{Router, routing::get};
use rustix::process::Signal;

use crate::support::{Desk, Row, eventually, mock::Mock, repository, rows};

/// The commits of the releases, oldest first.
pub const RELEASES: [&str; 3] = ["77f8586", "5c8a6f7", "9538c0d"];

fn file_of(release: &str, name: &str) -> String {
    repository(&format!("tests/data/releases/{release}/{name}"))
}

/// Opening a history migrates it, so each test has its own copy, in h.db.
pub fn desk_with_history_of(release: &str) -> Desk {
    let desk = Desk::new();
    desk.write(
        "h.db",
        std::fs::read(file_of(release, "history.db")).unwrap(),
    );
    desk
}

/// The runs as the release itself exported them, sorted.
fn exported_by(release: &str) -> Vec<Row> {
    let mut runs = rows(&std::fs::read_to_string(file_of(release, "runs.csv")).unwrap());
    runs.sort();
    runs
}

/// Today's export, sorted, without the columns that came after that release.
fn exported_today(desk: &Desk, release: &str) -> Vec<Row> {
    let released_run = &exported_by(release)[0];
    let mut runs = desk.runs("h.db");
    for run in &mut runs {
        run.retain(|column, _| released_run.contains_key(column));
    }
    runs.sort();
    runs
}

#[test]
fn every_value_that_a_release_stored_is_in_todays_export() {
    for release in RELEASES {
        let then = exported_by(release);
        let today = exported_today(&desk_with_history_of(release), release);
        assert_eq!(today.len(), then.len(), "{release}");
        for (run_today, run_then) in today.iter().zip(&then) {
            assert_eq!(run_today, run_then, "{release}");
        }
    }
}

#[test]
fn a_file_that_a_release_imported_adds_no_run_when_it_is_imported_again() {
    for release in RELEASES {
        let desk = desk_with_history_of(release);
        desk.ok(&format!(
            "import {} --history h.db",
            file_of(release, "input.csv")
        ));
        assert_eq!(
            desk.runs("h.db").len(),
            exported_by(release).len(),
            "{release}"
        );
    }
}

/// A dcgm-exporter on the node that the releases recorded, where another pod now has the GPU.
fn dcgm_exporter() -> Mock {
    let labels = r#"{gpu="0",UUID="GPU-00000000-0000-0000-0000-000000000001",modelName="NVIDIA H100 80GB HBM3",Hostname="n",pod="later",namespace="ml"}"#;
    let page = format!(
        "DCGM_FI_DEV_FB_USED{labels} 4000\nDCGM_FI_DEV_FB_FREE{labels} 77000\nDCGM_FI_PROF_SM_ACTIVE{labels} 0.2\n"
    );
    Mock::http(Router::new().route("/metrics", get(async move || page.clone())))
}

/// Each release was stopped in the middle of a job, so its history also holds its recorder's state.
#[test]
fn the_server_goes_on_recording_into_each_releases_history() {
    let exporter = dcgm_exporter();
    // The library and the socket are missing on purpose, so that the host's own GPUs and pods stay out of the test.
    let only_that_exporter = format!(
        "--dcgm-exporter {}/metrics --nvml-library ./none --kubelet-socket ./none --no-dcgm",
        exporter.url
    );
    for release in RELEASES {
        let desk = desk_with_history_of(release);
        let mut server = desk.serve(&format!("serve --history h.db --node-name n --interval 100ms --record-interval 200ms {only_that_exporter}"));
        eventually("the new pod's run", || {
            let listed = server.get("/workloads").1.to_string();
            listed.contains("ml/later").then_some(())
        });
        server.scrape_until("the history to be up", |scrape| scrape.is_up("history"));
        server.stop(Signal::TERM);
        assert_eq!(
            desk.runs("h.db").len(),
            exported_by(release).len() + 1,
            "{release}"
        );
    }
}
