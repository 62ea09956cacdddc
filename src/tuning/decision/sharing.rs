//! How many copies of a job could share one instance, under MPS or by time-slicing.

use itertools::Itertools;

use super::Assessment;
use crate::{
    model::Sharing,
    tuning::{
        evidence::size_of,
        forecast::Forecaster,
        report::{Basis, Limit, Memory, Metric, SharingAdvice},
    },
};

/// Sharing is worth estimating where a job leaves its instance at least this idle.
const MOSTLY_IDLE: f64 = 0.5;
/// Each further MPS client costs this part of a job's time even when it is idle, and sharing at all costs the factor
/// below. With both, the estimate is too high in 8% of ParvaGPU's measurements.
const CONTENTION: f64 = 0.3;
const OVERHEAD: f64 = 1.05;
/// MPS takes 48 clients on a whole GPU, and fewer in proportion on an instance.
const MAX_CLIENTS: f64 = 48.0;

/// How much longer each of `clients` copies takes under MPS than one alone, which keeps the instance a part `busy`.
pub(crate) fn mps_stretch(clients: u32, busy: f64) -> f64 {
    OVERHEAD * (1.0 + f64::from(clients - 1) * (CONTENTION + (1.0 - CONTENTION) * busy))
}

/// Kernels of different processes take turns, so only the time with no kernel at all is free.
fn sliced_stretch(clients: u32, engine: f64) -> f64 {
    OVERHEAD * (1.0 + f64::from(clients - 1) * engine)
}

/// One client's throughput as a part of the best at any batch size: how busy it keeps the instance, without counters.
pub(crate) fn busy_by_throughput(all: &[Assessment], own: &Assessment, profile: usize) -> Option<f64> {
    let throughput = |assessment: &Assessment| {
        let estimate =
            assessment.estimate(Metric::Throughput, profile).filter(|_| assessment.evidence.setting.clients == 1)?;
        (estimate.basis == Basis::Measured).then(|| Metric::Throughput.of_log(estimate.median))
    };
    Some(throughput(own)? / all.iter().filter_map(throughput).reduce(f64::max)?)
}

pub(crate) struct Sharer<'a> {
    /// One for each setting, `own` among them.
    pub all: &'a [Assessment<'a>],
    pub own: &'a Assessment<'a>,
    pub forecaster: Forecaster<'a>,
    pub profile: usize,
}

impl Sharer<'_> {
    /// The setting of one client at the job's batch size.
    fn alone(&self) -> Option<&Assessment<'_>> {
        self.all.iter().find(|other| {
            other.evidence.setting.clients == 1
                && other.evidence.setting.batch_size == self.own.evidence.setting.batch_size
        })
    }

    /// The bound of `shared` on a limit's metric. Slowdown is against one client on the reference size.
    fn figure(&self, shared: &Assessment, limit: &Limit) -> Option<f64> {
        let metric = if limit.metric == Metric::Slowdown { shared.speed.best } else { limit.metric };
        let estimate = shared.estimate(metric, self.profile).filter(|estimate| estimate.basis == Basis::Measured)?;
        if limit.metric != Metric::Slowdown {
            return Some(metric.of_log(estimate.bound));
        }
        let alone = self.alone()?;
        Some(Metric::Slowdown.of_log(estimate.median_bound - alone.estimate(metric, alone.evidence.reference)?.median))
    }

    /// The most clients measured within the target, and whether any number was measured at all.
    fn measured(&self, sharing: Sharing) -> (Option<u32>, bool) {
        let batch_size = self.own.evidence.setting.batch_size;
        let tried = self.all.iter().filter(|other| {
            let setting = other.evidence.setting;
            (setting.sharing, setting.batch_size) == (Some(sharing), batch_size)
                && !other.evidence.runs[self.profile].is_empty()
        });
        let tried = tried.collect_vec();
        let passes = |shared: &Assessment| {
            let within = |limit: &Limit| self.figure(shared, limit).is_some_and(|figure| limit.excess(figure) <= 1.0);
            shared.memory.verdicts[self.profile] == Memory::Fits && self.own.targets.limits.iter().all(within)
        };
        (
            tried.iter().filter(|shared| passes(shared)).map(|shared| shared.evidence.setting.clients).max(),
            !tried.is_empty(),
        )
    }

    fn estimated(&self, sharing: Sharing) -> Option<u32> {
        let (own, profile) = (self.own, self.profile);
        let size = own.evidence.reference.min(size_of(own.evidence.gpu, own.evidence.current));
        let from = if own.evidence.working(profile).is_empty() { size } else { profile };
        let activity =
            self.forecaster.activity(from).1.moved(own.profile(from).resources, own.profile(profile).resources);
        let busy = activity
            .busy()
            .map(|busy| busy.max(activity.bus()))
            .or_else(|| busy_by_throughput(self.all, own, profile))?;
        if own.evidence.setting.clients > 1 || (busy > MOSTLY_IDLE && own.evidence.gpu.has_mig()) {
            return None;
        }
        let by_memory = own.memory.usable_mib[profile]? / (own.memory.need_mib? * (1.0 + own.options.headroom));
        let within = |clients: &u32| {
            let stretch = if sharing == Sharing::Mps {
                mps_stretch(*clients, busy)
            } else {
                sliced_stretch(*clients, activity.engine.unwrap_or(1.0))
            };
            let figure =
                |limit: &Limit| Some(limit.metric.of_log(own.estimate(limit.metric, profile)?.bound + stretch.ln()));
            own.targets.limits.iter().all(|limit| figure(limit).is_some_and(|figure| limit.excess(figure) <= 1.0))
        };
        (2..=by_memory.min(MAX_CLIENTS * own.profile(profile).share) as u32).take_while(within).last()
    }

    /// Measurements count where there are any. Only otherwise is it estimated.
    pub fn advice(&self, sharing: Sharing) -> Option<SharingAdvice> {
        let (copies, measured) = match self.measured(sharing) {
            (copies, true) => (copies?, true),
            _ => (self.estimated(sharing)?, false),
        };
        let (gpu, profile) = (self.own.evidence.gpu, self.own.profile(self.profile));
        let memory_limit_mib =
            self.own.memory.usable_mib[self.profile].map(|usable| (usable / f64::from(copies)).floor());
        Some(SharingAdvice {
            sharing,
            profile: profile.name.to_string(),
            copies,
            measured,
            allowed: self.own.options.allow_sharing.contains(&sharing),
            gives_up: match sharing {
                Sharing::Mps => {
                    "one copy's fatal fault stops them all, they compete for bandwidth, and all must be one user's"
                }
                Sharing::TimeSlicing => "nothing limits a copy's memory or its share of the time",
            },
            requests: gpu.sharing_requests(profile, sharing == Sharing::Mps, copies, memory_limit_mib),
        })
    }
}
