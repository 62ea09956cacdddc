//! How many copies of a job could share one instance, under MPS or by time-slicing.

use super::Assessment;
use crate::{
    hardware::ProfileId,
    model::Sharing,
    tuning::{
        advice::{Limit, SharingAdvice},
        codes::{Memory, Metric},
        evidence::{Evidence, load::Load},
    },
};

/// Sharing is worth estimating where a job leaves its instance at least this idle.
const MOSTLY_IDLE: f64 = 0.5;
/// Sharing at all costs this factor. With it, the estimate for MPS is too fast for 9% of the copies in data/h200.
const OVERHEAD: f64 = 1.05;
/// Without counters, each further MPS client is taken to cost this part of a job's time even when it is idle. With it,
/// the estimate is too fast in 8% of ParvaGPU's measurements.
const CONTENTION: f64 = 0.3;
/// A time-sliced copy's turns take 1.5 times its engine activity, and at most 1.2 times its whole time. With both, the
/// estimate is too fast for 9% of the copies in data/h200.
const TURN_PER_ACTIVITY: f64 = 1.5;
const LONGEST_TURN: f64 = 1.2;
/// MPS takes 48 clients on a whole GPU, and fewer in proportion on an instance.
const MAX_CLIENTS: f64 = 48.0;

/// How much longer each of `clients` copies takes under MPS than one alone, which keeps the instance a part `busy`.
pub(crate) fn mps_slowdown(clients: u32, busy: f64) -> f64 {
    OVERHEAD * (1.0 + f64::from(clients - 1) * busy)
}

/// What stands in for the activity, where only [`busy_by_throughput`] is known.
pub(crate) fn with_contention(busy: f64) -> f64 {
    CONTENTION + (1.0 - CONTENTION) * busy
}

/// Kernels of different processes take turns. That costs little until the turns fill all the time.
fn time_sliced_slowdown(clients: u32, engine: f64) -> f64 {
    OVERHEAD.max(f64::from(clients) * LONGEST_TURN.min(TURN_PER_ACTIVITY * engine))
}

/// One client's throughput as a part of the best at any batch size: how busy it keeps the instance, without counters.
pub(crate) fn busy_by_throughput(
    all: &[Assessment],
    current: &Assessment,
    profile: ProfileId,
) -> Option<f64> {
    let throughput = |assessment: &Assessment| {
        if assessment.evidence.setting.clients > 1 {
            return None;
        }
        Some(Metric::Throughput.of_log(assessment.measured(Metric::Throughput, profile)?.median))
    };
    Some(throughput(current)? / all.iter().filter_map(throughput).reduce(f64::max)?)
}

pub(crate) struct Sharer<'a> {
    /// One for each setting, `current` among them.
    pub all: &'a [Assessment<'a>],
    pub current: &'a Assessment<'a>,
    pub profile: ProfileId,
}

impl<'a> Sharer<'a> {
    /// The settings at the job's batch size.
    fn same_batch(&self) -> impl Iterator<Item = &'a Assessment<'a>> {
        self.all.iter().filter(|other| {
            other.evidence.setting.batch_size == self.current.evidence.setting.batch_size
        })
    }

    /// The bound of `shared` on a limit's metric. Slowdown is against one client on the reference size.
    fn figure(&self, shared: &Assessment, limit: &Limit) -> Option<f64> {
        if limit.metric != Metric::Slowdown {
            return Some(
                limit
                    .metric
                    .of_log(shared.measured(limit.metric, self.profile)?.bound),
            );
        }
        let (metric, alone) = (
            shared.speed.best,
            self.same_batch()
                .find(|other| other.evidence.setting.clients == 1)?,
        );
        let base = alone.speed.of(metric)?.estimates[alone.evidence.reference].median;
        Some(Metric::Slowdown.of_log(shared.measured(metric, self.profile)?.median_bound - base))
    }

    /// The settings that were run with this way of sharing, on this profile's size.
    fn tried(&self, sharing: Sharing) -> Vec<&Assessment<'_>> {
        let size = self.current.evidence.gpu.size_of(self.profile);
        let is_tried = |other: &Evidence| {
            other.setting.sharing == Some(sharing) && !other.runs[size].is_empty()
        };
        self.same_batch()
            .filter(|other| is_tried(other.evidence))
            .collect()
    }

    fn is_within_target(&self, figure: impl Fn(&Limit) -> Option<f64>) -> bool {
        self.current
            .targets
            .limits
            .iter()
            .all(|limit| figure(limit).is_some_and(|figure| limit.excess(figure) <= 1.0))
    }

    fn most_measured(&self, tried: &[&Assessment]) -> Option<u32> {
        let fitting = tried
            .iter()
            .filter(|shared| shared.memory.verdicts[self.profile] == Memory::Fits);
        let passing =
            fitting.filter(|shared| self.is_within_target(|limit| self.figure(shared, limit)));
        passing.map(|shared| shared.evidence.setting.clients).max()
    }

    /// The load of a busy run of one copy on this profile.
    fn load(&self) -> Load {
        let evidence = self.current.evidence;
        let mut from = evidence.gpu.size_of(self.profile);
        if !evidence.has_worked_on(from) {
            from = evidence.reference.min(evidence.current_size());
        }
        evidence.load(from).high.moved(
            evidence.gpu[from].resources,
            evidence.gpu[self.profile].resources,
        )
    }

    fn most_estimated(&self, sharing: Sharing) -> Option<u32> {
        let (current, profile, load) = (self.current, self.profile, self.load());
        let by_counters = load.busy().map(|busy| busy.max(load.bus().unwrap_or(0.0)));
        let busy = by_counters.or_else(|| busy_by_throughput(self.all, current, profile))?;
        if current.evidence.setting.clients > 1
            || (busy > MOSTLY_IDLE && current.evidence.gpu.has_mig())
        {
            return None;
        }
        let by_memory = current.memory.usable_mib[profile]?
            / (current.memory.need_mib? * (1.0 + current.memory.headroom));
        let is_fast_enough = |clients: &u32| {
            let slowdown = match sharing {
                Sharing::Mps => {
                    mps_slowdown(*clients, by_counters.unwrap_or(with_contention(busy)))
                }
                Sharing::TimeSlicing => time_sliced_slowdown(*clients, load.engine.unwrap_or(1.0)),
            };
            self.is_within_target(|limit| {
                Some(
                    limit
                        .metric
                        .of_log(current.estimate(limit.metric, profile)?.bound + slowdown.ln()),
                )
            })
        };
        (2..=by_memory.min(MAX_CLIENTS * current.share(profile)) as u32)
            .take_while(is_fast_enough)
            .last()
    }

    /// Measurements count where there are any. Only otherwise is it estimated.
    pub fn advice(&self, sharing: Sharing) -> Option<SharingAdvice> {
        let tried = self.tried(sharing);
        let copies = if tried.is_empty() {
            self.most_estimated(sharing)?
        } else {
            self.most_measured(&tried)?
        };
        let profile = self.current.profile(self.profile);
        let memory_limit_mib = self.current.memory.usable_mib[self.profile]
            .map(|usable| (usable / f64::from(copies)).floor());
        Some(SharingAdvice {
            sharing,
            profile: profile.name.clone(),
            copies,
            measured: !tried.is_empty(),
            allowed: self.current.options.allow_sharing.contains(&sharing),
            memory_limit_mib: memory_limit_mib.into(),
            may_have_mig: self.current.evidence.gpu.has_mig()
                || self.current.options.is_mixed_fleet,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::{model::doubt::DRAM_CEILING, tuning::Sorted};

    type Row = HashMap<String, String>;

    /// The number of cases, the median error and how often the estimate is too fast, in percent.
    fn score(column: &str, estimate: impl Fn(u32, &dyn Fn(&str) -> f64) -> f64) -> [usize; 3] {
        let table = std::fs::read(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/data/h200/workloads.csv"
        ))
        .unwrap();
        let mut errors = Vec::new();
        for row in csv::Reader::from_reader(&table[..])
            .deserialize::<Row>()
            .map(Result::unwrap)
        {
            for copies in [2, 4] {
                let Ok(measured) = row[&format!("{column}_{copies}_copies")].parse::<f64>() else {
                    continue;
                };
                errors.push(
                    estimate(copies, &|counter| row[counter].parse().unwrap()) / measured - 1.0,
                );
            }
        }
        let median = Sorted::new(errors.iter().map(|error| error.abs()))
            .unwrap()
            .median();
        let too_fast =
            errors.iter().filter(|error| **error < 0.0).count() as f64 / errors.len() as f64;
        [
            errors.len(),
            (100.0 * median).round() as usize,
            (100.0 * too_fast).round() as usize,
        ]
    }

    #[test]
    fn the_published_figures_hold_on_the_h200s_copies() {
        let busy = |read: &dyn Fn(&str) -> f64| {
            read("sm_active")
                .max(read("dram_active") / DRAM_CEILING)
                .min(1.0)
        };
        assert_eq!(
            score("mps", |copies, read| mps_slowdown(copies, busy(read))),
            [56, 26, 9]
        );
        assert_eq!(
            score("time_sliced", |copies, read| time_sliced_slowdown(
                copies,
                read("gr_engine_active")
            )),
            [68, 18, 9]
        );
    }
}
