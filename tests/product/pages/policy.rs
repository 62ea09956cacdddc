//! The policy's page.

use crate::support::{Desk, browser::Browser};

#[test]
#[ignore = "needs Chromium"]
fn the_page_says_that_the_policy_has_expired_and_tells_models_apart() {
    let desk = Desk::new();
    let runs = "workload,gpu,profile,policy,duration_s,started_at
ann/fit,A30,1g.6gb,apply,60,2026-03-01
ann/fit,A100-40GB,1g.5gb,apply,60,2026-03-02
";
    desk.write("runs.csv", runs)
        .ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling");
    let browser = Browser::new(&desk);
    let report = |expires_at: i64| {
        let query = format!("for=slurm&mode=apply&applying=1&expires_at={expires_at}");
        assert_eq!(server.post(&format!("/renewals?{query}"), "").0, 200);
        browser.open(&server, "/policy.html");
    };
    report(chrono::Utc::now().timestamp() + 3600);
    browser.shows(".tile", "In force");
    assert_eq!(browser.texts("[role=alert]").len(), 0);
    report(1_772_323_200);
    browser.has_in_view(
        "[role=alert]",
        "The policy for slurm expired at 2026-03-01 00:00 UTC",
    );
    browser.shows(".tile", "Expired");
    assert_eq!(server.get("/policy-status").1["expired"][0], "slurm");
    assert_eq!(
        browser.texts("#applied [data-label=GPU]"),
        ["A100-40GB", "A30"]
    );
}
