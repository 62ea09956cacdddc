//! Gives the simulated node a past, through the real recorder.

use super::Server;
use crate::{
    error::Result,
    exporter::{self, demo::DemoNode},
    hardware::FULL,
    history::Cursor,
    model::{
        Run,
        llm::{Engine, LlmServer},
        period::DAY_MS,
    },
    recorder::Recorder,
};

const WEEK_MS: i64 = 7 * DAY_MS;
const STEP_MS: usize = 600_000;

/// A quiet 8B model on a whole GPU, and a small one that has outgrown its slice.
fn llm_server(workload: &str) -> Option<LlmServer> {
    let server = LlmServer {
        engine: Engine::Vllm,
        cache_tokens: Some(420_000.0),
        peak_use: Some(0.02),
        max_len: Some(32_768.0),
        bytes_per_token: Some(131_072.0),
        memory_part: Some(0.9),
        first_token_ms: Some(45.0),
        between_tokens_ms: Some(9.0),
        ..LlmServer::default()
    };
    let busy = LlmServer {
        cache_tokens: Some(120_000.0),
        bytes_per_token: Some(28_672.0),
        peak_use: Some(1.0),
        preemptions: Some(310.0),
        ..server
    };
    [("/chat-llm", server), ("/busy-llm", busy)]
        .into_iter()
        .find(|(name, _)| workload.ends_with(name))
        .map(|(_, server)| server)
}

/// What the node's readings cannot show: LLM servers' own, teams, and that one workload had a whole GPU until five days ago.
fn add_past(run: &mut Run, now: i64) {
    run.team = Some(
        if run.scheduler.as_deref() == Some("slurm") {
            "research"
        } else {
            "product"
        }
        .into(),
    );
    run.llm = llm_server(&run.workload).map(|server| server.to_string().into());
    if run.workload.ends_with("risk-report") && run.started_at < Some(now - WEEK_MS * 5 / 7) {
        (run.profile, run.memory_total_mib, run.observed_s) =
            (FULL.into(), None.into(), None.into());
        (run.duration_s, run.sm_active, run.gr_engine_active) =
            (2700.0.into(), 0.39.into(), 0.9.into());
        (run.dram_active, run.idle_s) = (None.into(), None.into());
    }
}

pub(crate) async fn simulate_week(service: &Server) -> Result<DemoNode> {
    let (mut node, now, context) = (
        DemoNode::new(),
        chrono::Utc::now().timestamp_millis(),
        service.advisor.context(None),
    );
    let (mut recorder, mut runs) = (Recorder::new(0), Vec::new());
    for at in (now - WEEK_MS..=now).step_by(STEP_MS) {
        let series = exporter::node_metrics(&node.snapshot(at), context.catalog).series(at);
        recorder.observe(&series, context);
        runs.extend(recorder.harvest(at, at == now, context));
        if at == now {
            service
                .site
                .observe(crate::recorder::fleet::listing(&series, at, context));
        }
    }
    runs.iter_mut().for_each(|run| add_past(run, now));
    // The jobs that were under way when the week began would look shorter than they were.
    runs.retain(|run| run.started_at > Some(now - WEEK_MS) || run.ended_at() == Some(now));
    service
        .store
        .record(
            &super::recording::node_source(exporter::demo::NODE),
            None,
            &Cursor {
                read_until: now,
                recorder,
            },
            &runs,
        )
        .await?;
    Ok(node)
}
