//! A simulated node, for `serve --demo`. Every name on it says so. It must not know of any real device or the clock.

use super::ledger::{JobCoverage, JobLedger};
use crate::{
    hardware::{Catalog, FULL},
    model::{
        counter::{Activity, Counter, CounterSource},
        snapshot::{Board, BoardReading, Instance, JobOnInstance, MIB, SIMULATED_UUID, Snapshot},
        workload::JobName,
    },
    schedulers::{Scheduler, kubernetes::pod_names::pod_job},
};

/// The made-up price of a whole GPU for an hour.
pub(crate) const PRICE: f64 = 2.5;
pub(crate) const NODE: &str = "simulated-node";
const MODEL: &str = "H100-SXM-80GB";
const MINUTE: i64 = 60_000;
/// What a device holds between two runs.
const IDLE_MIB: f64 = 12.0;

/// A workload that runs for `minutes` of every `period` minutes. With no period, it is a service and always runs.
struct DemoWorkload {
    gpu: u32,
    profile: &'static str,
    /// Where its slice is placed.
    start: u32,
    name: &'static str,
    period: Option<i64>,
    minutes: i64,
    sm: f64,
    memory_mib: f64,
    target_hours: Option<f64>,
}

impl DemoWorkload {
    /// Returns the number of the run that is under way at `at`, or None between two runs.
    fn run_at(&self, at: i64) -> Option<i64> {
        let Some(period) = self.period else {
            return Some(0);
        };
        // Each GPU has its own offset, so that not all runs start together.
        let minute = at / MINUTE + 47 * i64::from(self.gpu);
        (minute % period < self.minutes).then_some(minute / period)
    }

    /// Returns the SM activity while a run is under way, which wavers by 4%.
    fn sm_at(&self, at: i64) -> f64 {
        self.sm * (1.0 + 0.04 * (at as f64 / 7e5 + f64::from(self.gpu)).sin())
    }

    /// A service is a pod, and any other workload runs as Slurm jobs.
    fn job_name(&self, run: i64) -> JobName {
        if self.period.is_none() {
            return pod_job("simulated", &format!("{}-0", self.name));
        }
        let id = format!("{run}{}", self.gpu);
        Scheduler::Slurm
            .naming()
            .job_named(&id, "simulated", self.name)
    }
}

const fn serves(gpu: u32, name: &'static str, sm: f64, memory_mib: f64) -> DemoWorkload {
    DemoWorkload {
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
const WORKLOADS: [DemoWorkload; 10] = [
    serves(0, "notebook", 0.001, 2100.0),
    DemoWorkload {
        period: Some(180),
        minutes: 120,
        target_hours: Some(4.0),
        ..serves(1, "embed-docs", 0.07, 5200.0)
    },
    DemoWorkload {
        period: Some(720),
        minutes: 660,
        ..serves(2, "pretrain", 0.92, 52_000.0)
    },
    serves(3, "chat-llm", 0.04, 78_500.0),
    DemoWorkload {
        period: Some(480),
        minutes: 300,
        target_hours: Some(10.0),
        ..serves(4, "finetune", 0.36, 27_000.0)
    },
    DemoWorkload {
        profile: "3g.40gb",
        start: 4,
        ..serves(5, "speech-to-text", 0.55, 14_000.0)
    },
    DemoWorkload {
        profile: "2g.20gb",
        ..serves(5, "reranker", 0.05, 3000.0)
    },
    DemoWorkload {
        profile: "1g.10gb",
        start: 3,
        ..serves(5, "busy-llm", 0.6, 9100.0)
    },
    DemoWorkload {
        profile: "1g.10gb",
        start: 2,
        period: Some(360),
        minutes: 150,
        target_hours: Some(2.0),
        ..serves(5, "risk-report", 0.96, 6100.0)
    },
    DemoWorkload {
        period: Some(120),
        minutes: 90,
        ..serves(6, "sweep", 0.03, 12_500.0)
    },
];

/// A node of eight GPUs that run [`WORKLOADS`].
pub(crate) struct DemoNode {
    catalog: Catalog,
    ledger: JobLedger,
}

impl DemoNode {
    pub fn new() -> Self {
        Self {
            catalog: Catalog::embedded(),
            ledger: JobLedger::default(),
        }
    }

    /// Moments must come in order.
    pub fn snapshot(&mut self, at: i64) -> Snapshot {
        let mut snapshot = Snapshot {
            at,
            node: NODE.into(),
            boards: (0..8).map(|index| self.board(index, at)).collect(),
            ..Snapshot::default()
        };
        self.ledger.update(&mut snapshot, JobCoverage::AllGpus);
        snapshot
    }

    fn board(&self, index: u32, at: i64) -> Board {
        let instances: Vec<_> = WORKLOADS
            .iter()
            .filter(|workload| workload.gpu == index)
            .map(|workload| self.instance(workload, at))
            .collect();
        let summed_sm: f64 = instances
            .iter()
            .filter_map(|instance| instance.activity[Counter::Sm])
            .sum();
        let load = summed_sm / instances.len().max(1) as f64;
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
    }

    fn instance(&self, workload: &DemoWorkload, at: i64) -> Instance {
        let mut instance = Instance {
            profile: workload.profile.into(),
            memory_used: Some(IDLE_MIB * MIB),
            memory_total: self.memory_total(workload.profile),
            activity: activity(0.0),
            activity_source: Some(CounterSource::Simulated),
            ..Instance::default()
        };
        if workload.profile != FULL {
            instance.id = Some(workload.start + 1);
            instance.placement_start = Some(workload.start);
        }
        if let Some(run) = workload.run_at(at) {
            instance.memory_used = Some(workload.memory_mib * MIB);
            instance.activity = activity(workload.sm_at(at));
            instance.jobs.push(JobOnInstance {
                name: workload.job_name(run),
                target_s: workload.target_hours.map(|hours| hours * 3600.0),
                ..JobOnInstance::default()
            });
        }
        instance
    }

    fn memory_total(&self, profile: &str) -> Option<f64> {
        let mib = self.catalog.get(MODEL)?.profile(profile)?.memory_mib?;
        Some(f64::from(mib) * MIB)
    }
}

/// Makes up the other counters from the SMs' activity.
fn activity(sm: f64) -> Activity {
    Activity::new(|counter| match counter {
        Counter::Sm => Some(sm),
        Counter::Engine => Some((1.4 * sm).min(1.0)),
        Counter::Dram => Some(0.35 * sm),
        Counter::Occupancy => Some(0.4 * sm),
        Counter::Tensor => Some(0.3 * sm),
        Counter::Decoder => None,
    })
}
