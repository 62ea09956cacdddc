//! Gives the simulated node a past, through the real recorder.

use super::Server;
use crate::model::fleet::Fleet;
use crate::{
    error::Result,
    exporter::{self, demo::DemoNode},
    history::Cursor,
    recorder::Recorder,
};

const WEEK_MS: i64 = 7 * 86_400_000;
const STEP_MS: usize = 600_000;

pub(crate) async fn simulate_week(service: &Server) -> Result<DemoNode> {
    let (mut node, now, context) =
        (DemoNode::new(), chrono::Utc::now().timestamp_millis(), service.advisor.context(None));
    let (mut recorder, mut runs) = (Recorder::new(0), Vec::new());
    for at in (now - WEEK_MS..=now).step_by(STEP_MS) {
        let series = exporter::node_metrics(&node.snapshot(at), context.catalog).series(at);
        recorder.observe(&series, context);
        runs.extend(recorder.harvest(at, at == now, context));
        if at == now {
            service.fleet.send_replace(Fleet::seen(crate::recorder::fleet::fleet(&series, context), at));
        }
    }
    runs.iter_mut()
        .for_each(|run| run.team = Some(if run.workload.len() % 2 == 0 { "research" } else { "product" }.into()));
    // The jobs that were under way when the week began would look shorter than they were.
    runs.retain(|run| run.started_at > Some(now - WEEK_MS) || run.ended_at() == Some(now));
    service
        .store
        .record(
            &super::recording::node_source(exporter::demo::NODE),
            None,
            &Cursor { read_until: now, recorder },
            &runs,
        )
        .await?;
    Ok(node)
}
