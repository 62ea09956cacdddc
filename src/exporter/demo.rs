//! A simulated node, for `serve --demo`. Every name on it says so.

use super::ledger::Ledger;
use crate::{
    exporter::ledger::Complete,
    hardware::{Catalog, FULL},
    model::{
        counter::{Activity, Counter, CounterSource},
        snapshot::{Board, BoardReading, Instance, Job, MIB, SIMULATED_UUID, Snapshot},
    },
    schedulers::{Scheduler, kubernetes::pod_names::pod_job},
};

/// Made up, of a whole GPU for an hour.
pub(crate) const PRICE: f64 = 2.5;
pub(crate) const NODE: &str = "simulated-node";
const MODEL: &str = "H100-SXM-80GB";
const MINUTE: i64 = 60_000;

/// A job that runs for `minutes` of every `period`. With no period, it serves.
struct Routine {
    gpu: u32,
    profile: &'static str,
    start: u32,
    name: &'static str,
    period: Option<i64>,
    minutes: i64,
    sm: f64,
    memory_mib: f64,
    target_hours: Option<f64>,
}

const fn serves(gpu: u32, name: &'static str, sm: f64, memory_mib: f64) -> Routine {
    Routine {
        gpu,
        profile: FULL,
        start: 0,
        name,
        period: None,
        minutes: 0,
        sm,
        memory_mib,
        target_hours: None,
    }
}

/// GPU 7 has MIG on and no instance.
const ROUTINES: [Routine; 10] = [
    serves(0, "notebook", 0.001, 2100.0),
    Routine {
        period: Some(180),
        minutes: 120,
        target_hours: Some(4.0),
        ..serves(1, "embed-docs", 0.07, 5200.0)
    },
    Routine {
        period: Some(720),
        minutes: 660,
        ..serves(2, "pretrain", 0.92, 52_000.0)
    },
    serves(3, "chat-llm", 0.04, 78_500.0),
    Routine {
        period: Some(480),
        minutes: 300,
        target_hours: Some(10.0),
        ..serves(4, "finetune", 0.36, 27_000.0)
    },
    Routine {
        profile: "3g.40gb",
        start: 4,
        ..serves(5, "speech-to-text", 0.55, 14_000.0)
    },
    Routine {
        profile: "2g.20gb",
        ..serves(5, "reranker", 0.05, 3000.0)
    },
    Routine {
        profile: "1g.10gb",
        start: 3,
        ..serves(5, "busy-llm", 0.6, 9100.0)
    },
    Routine {
        profile: "1g.10gb",
        start: 2,
        period: Some(360),
        minutes: 150,
        target_hours: Some(2.0),
        ..serves(5, "risk-report", 0.96, 6100.0)
    },
    Routine {
        period: Some(120),
        minutes: 90,
        ..serves(6, "sweep", 0.03, 12_500.0)
    },
];

pub(crate) struct DemoNode {
    catalog: Catalog,
    ledger: Ledger,
}

impl DemoNode {
    pub fn new() -> Self {
        Self {
            catalog: Catalog::embedded(),
            ledger: Ledger::default(),
        }
    }

    fn instance(&self, routine: &Routine, at: i64) -> Instance {
        let minute = at / MINUTE + 47 * i64::from(routine.gpu);
        let round = routine.period.map_or(Some(0), |period| {
            (minute % period < routine.minutes).then_some(minute / period)
        });
        let sm = round.map_or(0.0, |_| {
            routine.sm * (1.0 + 0.04 * (at as f64 / 7e5 + f64::from(routine.gpu)).sin())
        });
        let name = |round| match routine.period {
            Some(_) => Scheduler::Slurm.naming().job_named(
                &format!("{round}{}", routine.gpu),
                "simulated",
                routine.name,
            ),
            None => pod_job("simulated", &format!("{}-0", routine.name)),
        };
        let is_slice = routine.profile != FULL;
        Instance {
            id: is_slice.then_some(routine.start + 1),
            profile: routine.profile.into(),
            placement_start: is_slice.then_some(routine.start),
            memory_used: Some(round.map_or(12.0, |_| routine.memory_mib) * MIB),
            memory_total: self
                .catalog
                .get(MODEL)
                .and_then(|gpu| gpu.profile(routine.profile)?.memory_mib)
                .map(|mib| f64::from(mib) * MIB),
            activity: Activity::new(|counter| match counter {
                Counter::Sm => Some(sm),
                Counter::Engine => Some((1.4 * sm).min(1.0)),
                Counter::Dram => Some(0.35 * sm),
                Counter::Occupancy => Some(0.4 * sm),
                Counter::Tensor => Some(0.3 * sm),
                _ => None,
            }),
            activity_source: Some(CounterSource::Simulated),
            jobs: round
                .map(|round| Job {
                    name: name(round),
                    target_s: routine.target_hours.map(|hours| hours * 3600.0),
                    ..Job::default()
                })
                .into_iter()
                .collect(),
            ..Instance::default()
        }
    }

    /// Moments must come in order.
    pub fn snapshot(&mut self, at: i64) -> Snapshot {
        let board = |index: u32| {
            let instances: Vec<_> = ROUTINES
                .iter()
                .filter(|routine| routine.gpu == index)
                .map(|routine| self.instance(routine, at))
                .collect();
            let load = instances
                .iter()
                .filter_map(|instance| instance.activity[Counter::Sm])
                .sum::<f64>()
                / instances.len().max(1) as f64;
            Board {
                uuid: format!("{SIMULATED_UUID}{index}"),
                index,
                product: "Simulated H100".into(),
                model: MODEL.into(),
                mig_enabled: instances.iter().all(|instance| instance.id.is_some()),
                readings: [
                    (BoardReading::Power, 80.0 + 560.0 * load),
                    (BoardReading::Temperature, 31.0 + 42.0 * load),
                ]
                .into(),
                instances,
                ..Board::default()
            }
        };
        let mut snapshot = Snapshot {
            at,
            node: NODE.into(),
            boards: (0..8).map(board).collect(),
            ..Snapshot::default()
        };
        self.ledger.update(&mut snapshot, Complete::Wholly);
        snapshot
    }
}
