//! The commands of the empty page and of the site's page, run as they are printed.

use rustix::process::Signal;

use super::{run_as_printed, serve_as_printed, serve_here};
use crate::support::{
    Desk,
    browser::{Browser, ENTER},
    prometheus::backfilled,
    repository,
};

const UNCLEAR: &str = "NodeName=n1 Gres=gpu:a100:2 CPUTot=8 State=IDLE Partitions=gpu
NodeName=n2 Gres=gpu:small:7 CPUTot=8 State=IDLE Partitions=gpu
NodeName=n3 Gres=gpu:4 CPUTot=8 State=IDLE Partitions=gpu
PartitionName=gpu State=UP TotalNodes=3
";
const PAGES: [&str; 6] = [
    "/",
    "/usage.html",
    "/plan.html",
    "/policy.html",
    "/workload?workload=ann/fit",
    "/note.html?owner=ann",
];

/// A desk on which `sacct` and `scontrol` print the project's samples.
fn controller() -> Desk {
    let desk = Desk::new();
    let sacct = repository("examples/synthetic-sacct.txt");
    let scontrol = repository("examples/synthetic-scontrol.txt");
    let commands = format!(
        "sacct() {{ cat {sacct}; }}\nscontrol() {{ if [ $3 = nodes ]; then cat {scontrol}; fi; }}\n"
    );
    desk.write("slurm.sh", commands);
    desk
}

#[test]
#[ignore = "needs Chromium"]
fn slurms_steps_fill_the_history_and_give_the_server_its_site() {
    let desk = Desk::new();
    let mut server = serve_here(&desk, "--history 'our runs.db' --cluster east");
    let browser = Browser::new(&desk);
    browser.open(&server, "/");
    let controller = controller();
    for step in ["sacct", "scontrol", "import jobs.txt"] {
        run_as_printed(
            &controller,
            &format!(". ./slurm.sh\n{}", browser.command_with(step)),
        );
    }
    let runs = desk.runs("'our runs.db'");
    assert_eq!(
        [&runs[0]["gpu"], &runs[0]["cluster"]],
        ["A100-80GB", "east"]
    );

    server.stop(Signal::TERM);
    let all = browser.texts("pre");
    let restart = all
        .iter()
        .find(|text| text.contains(" serve ") && text.ends_with("--nodes site.txt"));
    let server = serve_as_printed(&controller, restart.unwrap());
    browser.open(&server, "/");
    browser.shows(".actions", "ann/sweep: move to 3g.40gb");
}

#[test]
#[ignore = "needs Chromium"]
fn the_import_reads_slurms_types_as_the_server_does() {
    let listing = format!("--nodes {}", repository("examples/synthetic-scontrol.txt"));
    for flags in [&listing, "--gpu-type a100=A100-80GB"] {
        let desk = Desk::new();
        let server = serve_here(&desk, flags);
        let browser = Browser::new(&desk);
        browser.open(&server, "/");
        let steps = [
            browser.command_with("sacct"),
            browser.command_with("import jobs.txt"),
        ];
        run_as_printed(
            &controller(),
            &format!(". ./slurm.sh\n{}", steps.join("\n")),
        );
        assert_eq!(desk.runs("migtune.db")[0]["gpu"], "A100-80GB", "{flags}");
    }
}

#[test]
#[ignore = "needs Chromium and Prometheus"]
fn prometheus_fills_the_same_history_and_the_demo_takes_another_port() {
    let desk = Desk::new();
    let elsewhere = Desk::new();
    let mut server = serve_here(&desk, "--history kept.db");
    let browser = Browser::new(&desk);
    browser.open(&server, "/");
    let demo = serve_as_printed(&elsewhere, &browser.command_with("--demo"));
    assert_ne!(demo.url, server.url);

    let hour_ago = chrono::Utc::now().timestamp() - 3600;
    let labels =
        r#"{UUID="GPU-1",gpu="0",Hostname="n1",modelName="NVIDIA A30",namespace="ml",pod="fit"}"#;
    let samples =
        (0..40).map(|step| format!("DCGM_FI_DEV_GPU_UTIL{labels} 40 {}\n", hour_ago + 30 * step));
    let prometheus = backfilled(&desk, &[samples.collect::<String>() + "# EOF\n"], "");
    let restart = browser
        .command_with("--prometheus")
        .replace("http://prometheus:9090", &prometheus.url);
    server.stop(Signal::TERM);
    serve_as_printed(&elsewhere, &restart).wait_for_workloads(1);
    assert_eq!(desk.runs("kept.db")[0]["workload"], "ml/fit");
    assert!(!elsewhere.path("migtune.db").exists());
}

#[test]
fn no_page_prints_a_password() {
    let desk = Desk::new();
    let port = crate::support::free_port();
    let flags = format!(
        "--prometheus http://ann:secret-1@127.0.0.1:{port} --prometheus-header 'X-Key: secret-2'"
    );
    let server = desk.serve(&format!("serve {flags}"));
    for path in ["/", "/site.html"] {
        let (_, html) = crate::report::page(&server, path);
        assert!(
            html.contains("${MIGTUNE_PROMETHEUS:?") && !html.contains("secret"),
            "{html}"
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn every_page_says_what_is_unsettled_until_the_sites_page_has_settled_it() {
    let desk = Desk::new();
    desk.write("site.txt", UNCLEAR);
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s\nann/fit,A100-80GB,full,3600\n",
    )
    .ok("import runs.csv --history migtune.db");
    let mut server = serve_here(&desk, "--nodes site.txt");
    let browser = Browser::new(&desk);
    for path in PAGES {
        browser.open(&server, path);
        browser.has_in_view("main > :first-child", "say which with --gpu");
        browser.follow("The site is from Slurm's listing");
        browser.shows("tbody", "full of an unclear model");
    }
    browser.press("input", &format!("big{ENTER}"));
    browser.has_in_view("[role=alert]", "No such GPU model");
    browser.open(&server, "/site.html");
    browser.press("[name='is:']", "V100");
    browser.press("[name='is:small']", "A100-80GB:1g.10gb");
    browser.press("[name='is:a100']", &format!("A100-80GB{ENTER}"));
    browser.has_in_view("#answer", "Stop this server");
    server.stop(Signal::TERM);
    let elsewhere = Desk::new();
    let server = serve_as_printed(&elsewhere, &browser.command_with("a100=A100-80GB"));
    browser.open(&server, "/site.html");
    assert_eq!(
        browser.texts("td:first-child:has(strong)"),
        ["1g.10gb of A100-80GB", "full of A100-80GB", "full of V100"]
    );
    browser.shows("main", "Everything in the listing is settled");
    browser.open(&server, "/");
    assert_eq!(browser.texts(".unsettled").len(), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn missing_limits_are_at_the_top_only_where_a_job_could_change_its_partition() {
    let node = |name: &str| {
        format!("NodeName={name} Gres=gpu:a30:2 CPUTot=8 State=IDLE Partitions={name}\n")
    };
    for (listing, banners) in [(node("a"), 0), (node("a") + &node("b"), 1)] {
        let desk = Desk::new();
        let server = serve_here(desk.write("site.txt", listing), "--nodes site.txt");
        let browser = Browser::new(&desk);
        browser.open(&server, "/site.html");
        browser.shows("#unsettled", "limits are not known");
        assert_eq!(browser.texts(".banner.unsettled").len(), banners);
    }
}

#[test]
fn nodes_that_only_telemetry_shows_do_not_stand_in_for_slurms_listing() {
    let metrics =
        "DCGM_FI_DEV_GPU_UTIL{UUID=\"GPU-1\",gpu=\"0\",modelName=\"NVIDIA A100-SXM4-80GB\"} 0\n";
    let exporter = crate::support::mock::Mock::http(axum::Router::new().route(
        "/metrics",
        axum::routing::get(move || async move { metrics }),
    ));
    let desk = Desk::new();
    let server = desk.serve(&format!(
        "serve --nvml-library /missing --dcgm-exporter {} --interval 100ms --record-interval 100ms",
        exporter.url
    ));
    let page = crate::support::eventually("the node", || {
        let (_, page) = crate::report::page(&server, "/");
        page.contains("The site is from telemetry").then_some(page)
    });
    assert!(page.contains("scontrol -a show nodes"), "{page}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_sites_page_shows_quotas_and_takes_no_file_from_the_server() {
    let desk = Desk::new();
    let quota = "{kind: ResourceQuota, metadata: {name: q, namespace: ml}, status: {hard: {requests.nvidia.com/gpu: '2'}, used: {}}}";
    let nodes = repository("examples/synthetic-kubectl.yaml");
    let server = serve_here(
        desk.write("quota.yaml", quota),
        &format!("--nodes {nodes} --nodes quota.yaml"),
    );
    let browser = Browser::new(&desk);
    browser.open(&server, "/site.html");
    browser.shows("[data-label='May hold']", "2 devices");
    assert_eq!(browser.texts("#listing li").len(), 2);
    assert!(!browser.text("#listing").contains("--nodes"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_listing_that_a_failed_command_emptied_shows_at_the_top_until_it_is_mended() {
    let desk = Desk::new();
    let server = serve_here(
        desk.write("site.txt", UNCLEAR),
        "--nodes site.txt --record-interval 50ms",
    );
    let browser = Browser::new(&desk);
    for (listing, banners) in [("", 1), (UNCLEAR, 0)] {
        desk.write("site.txt", listing);
        crate::support::eventually("the server to read the file", || {
            browser.open(&server, "/site.html");
            (browser.texts(".unread-listing").len() == banners).then_some(())
        });
    }
}

#[test]
fn a_sites_own_word_is_no_whole_gpu_on_a_node_that_may_be_cut() {
    let open_questions = |gres: &str, flags: &str| {
        let desk = Desk::new();
        desk.write("site.txt", format!("NodeName=m1 Gres={gres} ActiveFeatures=a100-80gb CPUTot=8 State=IDLE Partitions=gpu\n"));
        desk.json(&format!("site --nodes site.txt {flags}"))["site"]["unsettled"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(
        open_questions("gpu:small:3,gpu:nvidia_a100_3g.40gb:2", ""),
        1
    );
    assert_eq!(open_questions("gpu:small:7", ""), 1);
    assert_eq!(
        open_questions("gpu:small:7", "--gpu-type small=A100-80GB"),
        0
    );
    assert_eq!(open_questions("gpu:big:4", ""), 0);
    assert_eq!(
        open_questions("gpu:a100:3,gpu:nvidia_a100_3g.40gb:2", ""),
        0
    );
    assert_eq!(open_questions("gpu:big:3,gpu:big_3g.40gb:2", ""), 0);
}
