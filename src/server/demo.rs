//! Gives the simulated node a past, through the real recorder. Nothing here may run against a real history.

use super::{Server, recording::node_source};
use crate::{
    error::Result,
    exporter::{self, demo::DemoNode},
    hardware::FULL,
    history::RecorderCursor,
    model::{
        Outcome, Run,
        llm::{Engine, LlmServer},
        period::DAY_MS,
    },
    recorder::{Recorder, fleet},
};

const WEEK_MS: i64 = 7 * DAY_MS;
const STEP_MS: usize = 600_000;

/// What a workload's LLM engine would report. None for a workload that is no LLM server.
///
/// The demo has a quiet 8B model on a whole GPU, and a small one that has outgrown its slice.
fn llm_server(workload: &str) -> Option<LlmServer> {
    let quiet = LlmServer {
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
        ..quiet
    };
    if workload.ends_with("/chat-llm") {
        Some(quiet)
    } else if workload.ends_with("/busy-llm") {
        Some(busy)
    } else {
        None
    }
}

/// Adds what the node's readings cannot show: a team, how a job ended, an LLM engine's own figures, and one workload's
/// move to a slice.
fn add_past(run: &mut Run, now: i64) {
    let team = match run.scheduler.as_deref() {
        Some("slurm") => "research",
        _ => "product",
    };
    run.team = Some(team.into());
    if run.outcome == Outcome::Unknown {
        run.outcome = Outcome::Ok;
    }
    run.llm = llm_server(&run.workload).map(|server| server.to_string().into());

    let moved_at = now - 5 * DAY_MS;
    let is_since_move = run.started_at.is_some_and(|start| start >= moved_at);
    if run.workload.ends_with("risk-report") && !is_since_move {
        put_on_whole_gpu(run);
    }
}

/// Gives a run of `risk-report` the readings that it would have had on a whole GPU.
fn put_on_whole_gpu(run: &mut Run) {
    run.profile = FULL.into();
    run.duration_s = 2700.0.into();
    run.sm_active = 0.39.into();
    run.gr_engine_active = 0.9.into();
    run.memory_total_mib = None.into();
    run.observed_s = None.into();
    run.dram_active = None.into();
    run.idle_s = None.into();
}

/// Records a simulated week into the server's history. Returns the node, for sampling to go on from there.
pub(crate) async fn simulate_week(server: &Server) -> Result<DemoNode> {
    let now = chrono::Utc::now().timestamp_millis();
    let week_began_at = now - WEEK_MS;
    let context = server.advisor.context(None);
    let mut node = DemoNode::new();
    let mut recorder = Recorder::new(0);
    let mut runs = Vec::new();
    for at in (week_began_at..=now).step_by(STEP_MS) {
        let is_last_step = at == now;
        let series = exporter::node_metrics(&node.snapshot(at), context.catalog).series(at);
        recorder.observe(&series, context);
        runs.extend(recorder.harvest(at, is_last_step, context));
        if is_last_step {
            server.site.observe(fleet::listing(&series, at, context));
        }
    }
    for run in &mut runs {
        add_past(run, now);
    }
    // A job that was under way when the week began would look shorter than it was. One that still runs is kept anyway.
    runs.retain(|run| {
        let began_within_week = run.started_at.is_some_and(|start| start > week_began_at);
        began_within_week || run.ended_at() == Some(now)
    });
    let cursor = RecorderCursor {
        read_until: now,
        recorder,
    };
    let source = node_source(exporter::demo::NODE);
    server.store.record(&source, None, &cursor, &runs).await?;
    Ok(node)
}
