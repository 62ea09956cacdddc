//! Made-up runs and sites for the tests of the decision, on the A100-40GB. It is compiled only for tests.

use crate::{
    advisor::{Advisor, Query},
    history::{combined, group, input},
    model::{
        Site,
        site::{Node, NodeGpu},
    },
    report::action::title,
    usage::DecidedWorkload,
};

const HEADER: &str = "workload,profile,outcome,policy,started_at,duration_s,sm_active,memory_used_mib,idle_s,kind,gpu_count,cleared,device_readings\n";

/// One run. The default is a light batch job of an hour, on a whole GPU.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub workload: &'static str,
    pub profile: &'static str,
    pub outcome: &'static str,
    pub policy: &'static str,
    pub hours: f64,
    pub busy: f64,
    pub memory_mib: Option<u32>,
    pub idle_hours: Option<f64>,
    pub kind: &'static str,
    pub gpus: u32,
    pub device_readings: &'static str,
    pub is_cleared: bool,
}

pub(crate) const LIGHT: Job = Job {
    workload: "u/fit",
    profile: "full",
    outcome: "ok",
    policy: "",
    hours: 1.0,
    busy: 0.005,
    memory_mib: Some(900),
    idle_hours: None,
    kind: "batch",
    gpus: 1,
    device_readings: "",
    is_cleared: false,
};
/// The same, as the policy sends it to the smallest slice.
pub(crate) const SENT: Job = Job {
    profile: "1g.5gb",
    policy: "apply",
    busy: 0.035,
    ..LIGHT
};
pub(crate) const CRASH: Job = Job {
    outcome: "failed",
    memory_mib: None,
    ..SENT
};

impl Job {
    /// At midnight on each of these days of March.
    pub fn on(self, days: impl IntoIterator<Item = i64>) -> String {
        let Self {
            workload,
            profile,
            outcome,
            policy,
            busy,
            kind,
            gpus,
            device_readings,
            ..
        } = self;
        let memory = self
            .memory_mib
            .map(|mib| mib.to_string())
            .unwrap_or_default();
        let idle = self
            .idle_hours
            .map(|hours| (hours * 3600.0).to_string())
            .unwrap_or_default();
        let seconds = self.hours * 3600.0;
        let cleared = if self.is_cleared { "true" } else { "" };
        let row = |day: i64| {
            let start = 1_772_236_800 + day * 86_400;
            format!(
                "{workload},{profile},{outcome},{policy},{start},{seconds},{busy},{memory},{idle},{kind},{gpus},{cleared},{device_readings}\n"
            )
        };
        days.into_iter().map(row).collect()
    }
}

/// One node, from its GPUs' layouts: `full, 1g.5gb 3g.20gb`. Empty text is a site that is not known.
pub(crate) fn site(layouts: &str) -> Site {
    let card = |(index, layout): (u32, &str)| {
        let instances: Vec<_> = layout
            .split_whitespace()
            .filter(|name| *name != "full")
            .map(|name| (name.into(), None))
            .collect();
        NodeGpu {
            index,
            model: "A100-40GB".into(),
            mig_enabled: !instances.is_empty(),
            instances,
            ..NodeGpu::default()
        }
    };
    let node = Node {
        name: "n".into(),
        gpus: (0..).zip(layouts.split(',')).map(card).collect(),
        ..Node::default()
    };
    crate::schedulers::site::with_nodes(
        &Site::default(),
        if layouts.is_empty() {
            Vec::new()
        } else {
            vec![node]
        },
    )
}

pub(crate) fn decided_workloads_on(runs: &[String], site: &Site) -> Vec<DecidedWorkload> {
    let advisor = Advisor::default();
    let query = Query::default();
    let text = format!("{HEADER}{}", runs.concat());
    let runs = combined(vec![
        input::read("test", text.as_bytes(), advisor.context(Some("A100-40GB"))).unwrap(),
    ]);
    advisor
        .analyse(group(&runs), site, &query, None)
        .unwrap()
        .decided_workloads
        .to_vec()
}

pub(crate) fn decided_workloads(runs: &[String], layouts: &str) -> Vec<DecidedWorkload> {
    decided_workloads_on(runs, &site(layouts))
}

/// Each workload's Action and its mover, in the order of their names.
pub(crate) fn actions(runs: &[String], layouts: &str) -> Vec<String> {
    let gist = |decided: DecidedWorkload| match decided.action.mover {
        Some(mover) => format!("{} by {mover:?}", title(&decided)),
        None => title(&decided),
    };
    decided_workloads(runs, layouts)
        .into_iter()
        .map(gist)
        .collect()
}
