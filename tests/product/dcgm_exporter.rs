//! Reading a dcgm-exporter.

use std::sync::{Arc, Mutex};

use axum::{Router, http::StatusCode, routing::get};

use crate::support::{
    Desk, eventually, files_in,
    mock::Mock,
    node::{A100, Node, Scrape},
    shared,
};

const MIB: f64 = 1024.0 * 1024.0;

fn upstream(page: &str) -> (Mock, Arc<Mutex<Option<String>>>) {
    let page = Arc::new(Mutex::new(Some(page.to_string())));
    let served = page.clone();
    (
        Mock::http(Router::new().route(
            "/metrics",
            get(async move || {
                served
                    .lock()
                    .unwrap()
                    .clone()
                    .ok_or(StatusCode::BAD_GATEWAY)
            }),
        )),
        page,
    )
}

/// Made up: no real scrape of 4.9 has been published.
#[test]
fn the_new_names_fill_in_for_nvml_until_the_upstream_dies() {
    let labels = r#"{UUID="GPU-a",GPU_I_ID="9",GPU_I_PROFILE="1g.5gb",hostname="n",hpc_job="31"}"#;
    let text = format!(
        "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{labels} 1.29\nDCGM_FI_DEV_FB_USED_BYTES{labels} 5\n"
    );
    let (mock, page) = upstream(&text);
    let node = Node::new(&format!(
        "gpu GPU-a {A100} 1 0 150 NVIDIA A100-SXM4-40GB\ndevice 0 9 MIG-9 1g.5gb 14 2 4000 4864 0 0 0"
    ));
    let flag = format!(
        "--dcgm-exporter {}",
        mock.url.replace("://", "://user:hunter2@")
    );
    let exporter = node.exporter(&flag);
    let scrape = exporter.scrape();
    let values = [
        "gr_engine_active_ratio",
        "activity_doubtful",
        "memory_used_bytes",
    ]
    .map(|name| scrape.values(&format!("migtune_instance_{name}"), &[]));
    assert_eq!(values, [vec![], vec![1.0], vec![4000.0 * MIB]]);
    assert!(scrape.has("migtune_instance_info", &["dcgm-exporter"]));
    assert!(scrape.has("migtune_job_info", &["job_id=\"31\""]));
    assert!(scrape.values("migtune_activity_over_range_total", &[])[0] >= 1.0);
    let doctor = String::from_utf8(
        node.migtune(&format!("doctor {flag}"))
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    assert!(
        doctor.contains("DCGM_FI_PROF_SM_ACTIVE, gauge,"),
        "{doctor}"
    );

    *page.lock().unwrap() = None;
    let down = exporter.scrape_until("the outage", |s| s.is_down("dcgm-exporter"));
    assert!(!down.has("migtune_instance_gr_engine_active_ratio", &[]));
    assert!(down.has("migtune_instance_memory_used_bytes", &[]));
    *page.lock().unwrap() = Some(text.replace("GPU-a", "GPU-elsewhere"));
    eventually("the refusal", || {
        exporter.log().contains("another node's GPUs").then_some(())
    });
    assert!(!exporter.scrape().0.contains("elsewhere"));
    *page.lock().unwrap() = Some(text);
    exporter.scrape_until("recovery", |s| s.is_up("dcgm-exporter"));
    assert_eq!(exporter.log().matches("502 Bad Gateway").count(), 1);
    assert!(!exporter.log().contains("hunter2"));
}

#[test]
#[ignore = "needs ../shared"]
fn shared_captures_give_the_right_values_or_a_message() {
    let engine = "migtune_instance_gr_engine_active_ratio";
    let memory = "migtune_instance_memory_used_bytes";
    let power = "migtune_gpu_power_watts";
    for file in files_in(&shared("data/captures/dcgm-exporter"), "") {
        let (mock, _) = upstream(&std::fs::read_to_string(&file).unwrap());
        let desk = Desk::new();
        let exporter = desk.serve(&format!("exporter --dcgm-exporter {}", mock.url));
        let s: Scrape = exporter.scrape();
        let all = |name| s.values(name, &[]);
        let right = match file.rsplit('/').next().unwrap().split('.').next().unwrap() {
            "a100-mig-1g-busy" => {
                all(engine) == [0.999892] && all("migtune_instance_activity_doubtful") == [0.0]
            }
            "a100-mig-1g-idle" => {
                all(memory) == [6.0 * MIB]
                    && all("migtune_instance_memory_total_bytes") == [4863.0 * MIB]
            }
            "a100-mig-4-instances" => {
                all(power) == [112.252]
                    && all(engine) == [0.0, 0.0, 0.408493, 0.0]
                    && all("migtune_instance_activity_doubtful") == [1.0; 4]
            }
            "a100-mig-off" => {
                s.values(memory, &["profile=\"full\""]) == [0.0]
                    && all("migtune_gpu_energy_joules_total") == [424_405.577]
            }
            "a100-mig-on-no-instances" => {
                all("migtune_gpu_mig_enabled") == [1.0] && all("migtune_gpu_instances") == [0.0]
            }
            "fixture-odd-lines" => {
                all("migtune_instance_dram_active_ratio") == [0.000003]
                    && s.has("migtune_job_info", &["ray-llm/ray\""])
            }
            "h100-mig-pods" => {
                all("migtune_instance_jobs") == [1.0, 0.0, 1.0]
                    && s.has("migtune_job_info", &["\"team-a/tts-predictor"])
            }
            "h100-multi-gpu-pod" => {
                s.values("migtune_job_info", &["\"user-b/functional\""])
                    .len()
                    == 2
            }
            "old-namespace-lowercase" => {
                all(engine) == [0.0; 3] && s.has("migtune_instance_info", &["4g.40gb", "A100-80GB"])
            }
            "princeton-fork-jobid" => {
                all(memory) == [8543.0 * MIB] && s.has("migtune_job_info", &["job_id=\"51234567\""])
            }
            "t4-pod" => {
                all(memory) == [128.0 * MIB, 5.0 * MIB]
                    && s.has("migtune_gpu_info", &["gpu_model=\"T4\""])
            }
            "v2-blank-sentinel" => all("migtune_gpu_sm_clock_hertz") == [139e6],
            "v2-null-profile-no-value" => {
                s.is_down("dcgm-exporter")
                    && exporter
                        .log()
                        .contains("line 1 is not Prometheus text: the sample has no value")
            }
            "v2-parent-and-instance" => all(engine) == [0.995687] && all(power) == [409.692],
            "v2-prof-stuck-at-zero" => {
                all(engine).is_empty() && all("migtune_instance_activity_doubtful") == [1.0]
            }
            "v4-h100nvl-wrong-profile" => s.values(memory, &["1g.12gb"]) == [12.0 * MIB; 2],
            "v4-lowercase-hostname-mixed" => {
                all("migtune_instance_decoder_active_ratio") == [0.46]
                    && s.has("migtune_job_info", &["1g.6gb", "\"default/triton-server\""])
            }
            other => panic!("no expectation for {other}"),
        };
        let values =
            s.0.lines()
                .filter(|line| !line.starts_with('#'))
                .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        assert!(right, "{file}\n{}", s.0);
        assert!(values.fold(0.0, f64::max) < 1e12, "{file}\n{}", s.0);
    }
}
