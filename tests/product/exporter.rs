//! The exporter and `doctor`, through the real nvml-wrapper and DCGM code, on simulated GPUs.

use std::io::Read;

use rustix::process::Signal;

use crate::{
    recommend::assert_golden,
    support::{
        BINARY, Desk, client, eventually, files_in,
        node::{A100, H100, Node, Scrape},
        repository,
    },
};

/// Mixed sizes with gaps in the slots, MIG off, and MIG on with no instance.
fn ampere() -> String {
    format!(
        "gpu GPU-a {A100} 1 0 150 NVIDIA A100-SXM4-40GB
           device 0 9 MIG-a9 1g.5gb 14 2 4000 4864 0.5 0.75 0.25
             process 11 3990 0
           device 3 0 MIG-a0 3g.20gb 42 4 13 19968 0.25 0.25 0.125
         gpu GPU-b {A100} 0 0 60 NVIDIA A100-SXM4-40GB
           device -1 0 - full 0 0 4 40960 0 0 0
         gpu GPU-c {A100} 1 0 50 NVIDIA A100-SXM4-40GB\n"
    )
}

/// One GPU instance is split into two compute instances.
fn hopper() -> String {
    format!(
        "gpu GPU-h {H100} 1 1 300 NVIDIA H100 80GB HBM3
           device 0 2 MIG-h1 1c.3g.40gb 16 4 16925 40448 0.5 1 0.25
           device 1 2 MIG-h2 2c.3g.40gb 32 4 16925 40448 0.5 1 0.25
           device 2 9 MIG-h9 1g.10gb+me 16 0 11 9984 0 0 0\n"
    )
}

/// Without the values that depend on the clock.
fn timeless(scrape: &Scrape) -> String {
    let line = |line: &str| {
        let is_timing =
            |series: &str| series.contains("_seconds") && !series.contains("start_time");
        if !line.starts_with('#')
            && let Some((series, _)) = line.rsplit_once(' ')
            && is_timing(series)
        {
            return format!("{series} 0\n");
        }
        format!("{line}\n")
    };
    scrape.0.lines().map(line).collect()
}

#[test]
fn scrapes_match_the_golden_ones() {
    let node = Node::new(&ampere());
    node.process(
        11,
        1,
        "python3 -u train.py",
        "/slurm/uid_4242/job_77/step_0",
        &["SLURM_JOB_NAME=fit-20260301", "MIGTUNE_TARGET=2h"],
    );
    assert_golden(
        "ampere.prom",
        &timeless(&node.exporter("--dcgm-library ./dcgm.so").scrape()),
    );
    assert_golden(
        "hopper.prom",
        &timeless(&Node::new(&hopper()).exporter("").scrape()),
    );
}

#[test]
#[ignore = "needs promtool"]
fn golden_scrapes_pass_promtool() {
    for file in files_in(repository("tests/golden").as_ref(), ".prom") {
        assert_eq!(
            Desk::new().run(&format!("sh -c 'promtool check metrics < {file}'")),
            ""
        );
    }
}

#[test]
fn the_format_follows_accept_and_dcgm_names_are_optional() {
    let node = Node::new(&hopper());
    let exporter = node.exporter("--dcgm-names");
    let plain = exporter.scrape();
    assert_eq!(
        plain.values("DCGM_FI_DEV_FB_USED", &[]),
        vec![16925.0, 11.0]
    );
    assert_eq!(plain.values("DCGM_FI_DEV_POWER_USAGE", &[]), vec![300.0]);
    let accept = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5";
    let raw = reqwest::blocking::Client::builder()
        .no_proxy()
        .no_gzip()
        .build()
        .unwrap();
    let reply = raw
        .get(format!("{}/metrics", exporter.url))
        .header("accept", accept)
        .header("accept-encoding", "gzip")
        .send()
        .unwrap();
    assert!(
        reply.headers()["content-type"]
            .to_str()
            .unwrap()
            .starts_with("application/openmetrics-text")
    );
    let mut text = String::new();
    flate2::read::GzDecoder::new(reply)
        .read_to_string(&mut text)
        .unwrap();
    assert!(text.ends_with("# EOF\n"));
    assert!(!plain.0.contains("# EOF"));
    assert_eq!(
        client()
            .get(format!("{}/healthz", exporter.url))
            .send()
            .unwrap()
            .status(),
        200
    );
}

#[test]
fn repartitioning_needs_no_restart() {
    for (gpu, gpm) in [(A100, 0), (H100, 1)] {
        let board = format!("gpu GPU-a {gpu} 1 {gpm} 150 NVIDIA X\n");
        let node = Node::new(&format!(
            "{board}device 0 1 MIG-1 3g.20gb 42 4 900 19968 0.5 0.75 0.25"
        ));
        let exporter = node.exporter("--dcgm-library ./dcgm.so");
        assert_eq!(
            exporter
                .scrape()
                .values("migtune_instance_sm_active_ratio", &[]),
            [0.5]
        );
        node.set(&format!(
            "{board}device 0 1 MIG-2 1g.10gb 14 0 9 9856 0.25 1 0\ndevice 1 2 MIG-3 1g.10gb 14 2 9 9856 0.125 1 0"
        ));
        let after = exporter.scrape_until("the new layout", |s| {
            s.values("migtune_instance_sm_active_ratio", &["1g.10gb"]) == [0.25, 0.125]
        });
        assert!(!after.0.contains("3g.20gb"));
        assert_eq!(
            after.values("migtune_instance_activity_doubtful", &[]),
            [0.0, 0.0]
        );
    }
}

#[test]
fn a_fault_drops_its_values_is_logged_once_and_passes() {
    let node = Node::new(&ampere());
    let exporter = node.exporter("--dcgm-library ./dcgm.so");
    let memory = "migtune_instance_memory_used_bytes";
    let activity = "migtune_instance_sm_active_ratio";
    for (fault, source, dropped, left, cause) in [
        (
            "lost\nfail nvmlInit_v2 9",
            "nvml",
            memory,
            0,
            "cannot start NVML",
        ),
        ("lost", "nvml", "migtune_gpu_power_watts", 2, "GPU 2:"),
        (
            "fail nvmlDeviceGetMemoryInfo_v2 4",
            "nvml",
            memory,
            0,
            "memory: permission denied",
        ),
        (
            "fail nvmlDeviceGetPowerUsage 1000",
            "nvml",
            memory,
            0,
            "has not returned",
        ),
        (
            "fail dcgmGetAllSupportedDevices -21",
            "dcgm",
            activity,
            0,
            "no connection to nv-hostengine",
        ),
        ("fail blank 1", "dcgm", activity, 0, "blank or old"),
        ("fail frozen 1", "dcgm", activity, 0, "blank or old"),
    ] {
        exporter.scrape_until("health", |s| {
            s.is_up("nvml") && s.is_up("dcgm") && s.values(activity, &[]).len() == 3
        });
        let logged = exporter.log().len();
        node.set(&format!("{}{fault}\n", ampere()));
        let mut seen = exporter.scrape_until(fault, |s| {
            s.is_down(source) && s.values(dropped, &[]).len() == left
        });
        for _ in 0..3 {
            let cycle =
                |s: &Scrape| s.values("migtune_source_last_success_timestamp_seconds", &["jobs"]);
            seen = exporter.scrape_until("another cycle", |s| cycle(s) != cycle(&seen));
        }
        assert_eq!(
            exporter.log()[logged..].matches(cause).count(),
            1,
            "{fault}"
        );
        node.set(&ampere());
    }
    exporter.scrape_until("recovery", |s| s.is_up("dcgm"));
}

#[test]
fn a_lost_gpu_is_named_and_does_not_hide_an_ending_on_another() {
    let node = Node::new(&ampere());
    node.process(
        11,
        1,
        "python3 train.py",
        "/slurm/uid_4242/job_77/step_0",
        &[],
    );
    let exporter = node.exporter("");
    exporter.scrape_until("the job", |s| s.has("migtune_job_info", &["running"]));
    node.set(&format!(
        "{}lost\n",
        ampere().replace("process 11 3990 0", "")
    ));
    let after = exporter.scrape_until("its end", |s| s.has("migtune_job_info", &["ended"]));
    assert_eq!(after.values("migtune_gpu_up", &[]), [1.0, 1.0, 0.0]);
}

#[test]
fn xid_errors_are_counted_only_where_none_can_be_missed() {
    let node = Node::new(&hopper());
    let count = "migtune_gpu_xid_errors_total";
    assert!(!node.exporter("").scrape().has(count, &[]));
    let exporter = node.exporter("--keep-nvml-open");
    assert_eq!(exporter.scrape().values(count, &[]), [0.0]);
    node.set(&format!("{}fail xid 48\n", hopper()));
    let after = exporter.scrape_until("the error", |s| s.values(count, &[]) == [1.0]);
    assert_eq!(after.values("migtune_gpu_last_xid", &[]), [48.0]);
}

#[test]
fn dcgm_profiles_each_model_in_a_group_of_its_own() {
    let node = Node::new(&format!(
        "gpu GPU-a {A100} 0 0 150 NVIDIA A100-SXM4-40GB
           device -1 0 - full 0 0 4000 40960 0.5 0.75 0.25
         gpu GPU-b 20B710DE 0 0 100 NVIDIA A30
           device -1 0 - full 0 0 4000 24576 0.25 0.75 0.25\n"
    ));
    let scrape = node.exporter("--dcgm-library ./dcgm.so").scrape();
    assert_eq!(
        scrape.values("migtune_instance_sm_active_ratio", &[]),
        [0.5, 0.25]
    );
    assert!(scrape.is_up("dcgm"));
}

#[test]
fn no_dcgm_leaves_the_profiler_alone() {
    let node = Node::new(&ampere());
    let scrape = node.exporter("--no-dcgm").scrape();
    assert!(scrape.is_up("nvml"));
    assert!(!scrape.0.contains("dcgm"));
}

#[test]
fn it_serves_with_no_driver_and_stops_while_a_call_hangs() {
    let node = Node::new(&ampere());
    assert!(
        node.exporter("--nvml-library ./none.so")
            .scrape()
            .is_down("nvml")
    );
    node.set(&format!("{}fail nvmlDeviceGetName 1000", ampere()));
    let mut exporter = node.exporter("");
    eventually("the call", || {
        node.path("scenario.open").exists().then_some(())
    });
    assert_eq!(exporter.stop(Signal::TERM), Some(0));
}

#[test]
fn the_driver_is_held_only_while_a_gpu_is_at_work() {
    for (scenario, held) in [
        (ampere(), true),
        (hopper().replace("16925", "11"), false),
        (hopper(), true),
    ] {
        let node = Node::new(&scenario);
        let exporter = node.exporter("--interval 1h");
        assert!(exporter.scrape().is_up("nvml"));
        eventually("NVML to be left as expected", || {
            (node.path("scenario.open").exists() == held).then_some(())
        });
    }
}

fn h200_with(process: &str) -> Node {
    let node = Node::new(&format!(
        "gpu GPU-h 233510DE 0 0 130 NVIDIA H200\ndevice -1 0 - full 0 0 1600 143771 0 0.1 0\n{process}\n"
    ));
    node.process(11, 1, "python", "0::/", &[]);
    node
}

fn peaks_at(mib: f64) -> impl Fn(&Scrape) -> bool {
    move |scrape| scrape.values("migtune_job_peak_memory_bytes", &[]) == [mib * 1024.0 * 1024.0]
}

#[test]
fn a_spike_of_four_tenths_of_a_second_between_two_cycles_is_caught() {
    let node = h200_with("process 11 1500 0");
    let exporter = node.exporter("--interval 5s");
    exporter.scrape_until("the first cycle", peaks_at(1600.0));
    node.write("scenario.spike", "");
    std::thread::sleep(std::time::Duration::from_millis(400));
    std::fs::remove_file(node.path("scenario.spike")).unwrap();
    let scrape = exporter.scrape_until("the spike", peaks_at(33.0 * 1024.0));
    assert_eq!(
        scrape.values("migtune_instance_memory_used_bytes", &[]),
        [1600.0 * 1024.0 * 1024.0]
    );
}

#[test]
fn with_accounting_on_a_peak_from_before_the_first_cycle_counts() {
    let node = h200_with("process 11 1500 0 20000");
    assert!(peaks_at(20_000.0)(&node.exporter("").scrape()));
}

#[test]
fn doctor_names_what_is_missing_and_the_mend() {
    let report = |node: &Node, flags: &str| {
        String::from_utf8(
            node.migtune(&format!("doctor {flags}"))
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    assert_golden("doctor.txt", &report(&Node::new(&ampere()), ""));
    let node = Node::new(&hopper().replace("16925", "11"));
    assert!(report(&node, "").ends_with("Nothing is missing.\n"));
    assert!(
        report(&node, "--nvml-library ./none.so").contains("NVIDIA_DRIVER_CAPABILITIES=utility")
    );
    node.set(&format!("{}fail nvmlGpmMigSampleGet 4", hopper()));
    assert!(
        report(&node, "")
            .contains("GPM: permission denied\n    Fix: run as root; make a container privileged")
    );
}

/// On a simulated GPU, with a script in place of nvidia-smi.
#[test]
#[ignore = "needs Python"]
fn the_check_for_a_real_gpu_finds_a_reading_that_differs() {
    let node = Node::new(&hopper());
    for (used_mib, verdict) in [
        (16925, "All agree."),
        (
            9000,
            "DIFFERS instance_memory_used_mib of instance 2: 16925",
        ),
    ] {
        let xml = format!(
            "<log><gpu><uuid>GPU-h</uuid><temperature><gpu_temp>41 C</gpu_temp></temperature><mig_devices><mig_device>\
             <gpu_instance_id>2</gpu_instance_id><fb_memory_usage><used>{used_mib} MiB</used></fb_memory_usage>\
             </mig_device></mig_devices></gpu></log>"
        );
        node.write("nvidia-smi", format!("#!/bin/sh\necho '{xml}'\n"))
            .run("chmod +x nvidia-smi");
        let script = repository("tools/check_gpu.py");
        let mut check = node.program(&format!(
            "python3 {script} --migtune {BINARY} --settle 2 --watch 1 -- sleep 60"
        ));
        check.env(
            "PATH",
            format!(
                "{}:{}",
                node.path("").display(),
                std::env::var("PATH").unwrap()
            ),
        );
        check
            .env("STUB_SCENARIO", node.path("scenario"))
            .env("MIGTUNE_NVML_LIBRARY", node.path("nvml.so"));
        let report = String::from_utf8(check.output().unwrap().stdout).unwrap();
        assert!(report.contains(verdict), "{report}");
    }
}
