//! How many copies of a job could share one instance, under MPS or by time-slicing. It does not know the site.

use super::Assessment;
use crate::{
    hardware::ProfileId,
    model::{
        Sharing,
        codes::{Memory, Metric},
        limit::Limit,
    },
    tuning::{
        advice::SharingAdvice,
        evidence::{Evidence, load::DeviceLoad},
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

/// Returns how many times as long each of `clients` copies takes under MPS as one copy alone. `busy` is how busy one
/// copy keeps the instance, from 0 to 1.
pub(crate) fn mps_slowdown(clients: u32, busy: f64) -> f64 {
    OVERHEAD * (1.0 + f64::from(clients - 1) * busy)
}

/// Returns the activity to assume under MPS for a job without counters, given the estimate `busy` from its throughput.
/// The estimate is raised towards 1, since even an idle client costs the others some time.
pub(crate) fn with_contention(busy: f64) -> f64 {
    CONTENTION + (1.0 - CONTENTION) * busy
}

/// Returns how many times as long each of `clients` time-sliced copies takes as one copy alone, whose `engine` activity
/// is given. The copies' kernels take turns, which costs little until the turns fill all the time.
fn time_sliced_slowdown(clients: u32, engine: f64) -> f64 {
    OVERHEAD.max(f64::from(clients) * LONGEST_TURN.min(TURN_PER_ACTIVITY * engine))
}

/// Estimates, without counters, how busy one client keeps a profile: its throughput at the `current` setting as a
/// fraction of the best one-client throughput at any setting. None if `current` has several clients, or its throughput
/// was not measured on the profile.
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

/// Works out how many copies of one workload could share one profile.
pub(crate) struct SharedProfile<'a> {
    /// One assessment for each setting, `current` among them.
    pub all: &'a [Assessment<'a>],
    pub current: &'a Assessment<'a>,
    pub profile: ProfileId,
}

impl<'a> SharedProfile<'a> {
    /// Returns the assessments of every setting that has the current batch size.
    fn same_batch(&self) -> impl Iterator<Item = &'a Assessment<'a>> {
        let batch_size = self.current.evidence.setting.batch_size;
        self.all
            .iter()
            .filter(move |other| other.evidence.setting.batch_size == batch_size)
    }

    /// Returns the bound that was measured for the `shared` setting on this profile, in the unit of the `limit`. None
    /// if it was not measured.
    fn measured_bound(&self, shared: &Assessment, limit: &Limit) -> Option<f64> {
        if limit.metric == Metric::Slowdown {
            return self.measured_slowdown(shared);
        }
        let measured = shared.measured(limit.metric, self.profile)?;
        Some(limit.metric.of_log(measured.bound))
    }

    /// Returns the bound on the slowdown of the `shared` setting on this profile, against one client at the same batch
    /// size on the reference size. None if the shared setting was not measured here, or one client has no estimate in
    /// that metric.
    fn measured_slowdown(&self, shared: &Assessment) -> Option<f64> {
        let metric = shared.speed.best;
        let alone = self
            .same_batch()
            .find(|other| other.evidence.setting.clients == 1)?;
        let time_alone = alone.speed.of(metric)?.estimates[alone.evidence.reference].median;
        let time_shared = shared.measured(metric, self.profile)?.median_bound;
        Some(Metric::Slowdown.of_log(time_shared - time_alone))
    }

    /// Returns the assessments of the settings that have runs on this profile's size, at the current batch size and
    /// with this way of `sharing`. Empty if that way was never run there.
    fn settings_run_with(&self, sharing: Sharing) -> Vec<&Assessment<'_>> {
        let size = self.current.evidence.gpu.size_of(self.profile);
        let is_tried = |other: &Evidence| {
            other.setting.sharing == Some(sharing) && !other.runs[size].is_empty()
        };
        self.same_batch()
            .filter(|other| is_tried(other.evidence))
            .collect()
    }

    /// Whether every limit of the workload is met by the value that `figure` gives for it, in the limit's own unit. A
    /// None from `figure` misses the limit.
    fn is_within_target(&self, figure: impl Fn(&Limit) -> Option<f64>) -> bool {
        let limits = &self.current.targets.limits;
        limits.iter().all(|limit| match figure(limit) {
            Some(figure) => limit.excess(figure) <= 1.0,
            None => false,
        })
    }

    /// Returns the most clients among the `tried` settings that were measured to fit this profile's memory and meet
    /// every limit. None if no setting did.
    fn most_copies_measured(&self, tried: &[&Assessment]) -> Option<u32> {
        tried
            .iter()
            .filter(|shared| shared.memory.verdicts[self.profile] == Memory::Fits)
            .filter(|shared| self.is_within_target(|limit| self.measured_bound(shared, limit)))
            .map(|shared| shared.evidence.setting.clients)
            .max()
    }

    /// Returns how busy one copy would keep this profile in one of its busier runs. If the job has not worked on this
    /// size, the counters are converted from the smaller of its current and reference sizes. An unread counter stays
    /// unknown.
    fn load(&self) -> DeviceLoad {
        let evidence = self.current.evidence;
        let mut from = evidence.gpu.size_of(self.profile);
        if !evidence.has_worked_on(from) {
            from = evidence.reference.min(evidence.current_size());
        }
        evidence.load(from).high.converted_to_size(
            evidence.gpu[from].resources,
            evidence.gpu[self.profile].resources,
        )
    }

    /// Returns the most copies that this profile's memory holds with headroom, and that MPS accepts as clients there.
    /// None if the job's need or the profile's memory is unknown.
    fn most_copies_that_fit(&self) -> Option<u32> {
        let memory = &self.current.memory;
        let by_memory =
            memory.usable_mib[self.profile]? / (memory.need_mib? * (1.0 + memory.headroom));
        let by_clients = MAX_CLIENTS * self.current.share(self.profile);
        Some(by_memory.min(by_clients) as u32)
    }

    /// Whether the job would meet every limit on this profile if it took `slowdown` times as long as it does alone. A
    /// limit without an estimate is not met.
    fn can_afford(&self, slowdown: f64) -> bool {
        self.is_within_target(|limit| {
            let alone = self.current.estimate(limit.metric, self.profile)?;
            Some(limit.metric.of_log(alone.bound + slowdown.ln()))
        })
    }

    /// Estimates cautiously how many copies could share this profile within the memory and the target, from how busy
    /// one copy keeps it: by its counters, or else by its throughput.
    ///
    /// Returns None if fewer than two copies would do, if the activity or the need for memory is unknown, if the job
    /// already runs as several clients, or if it is busier than [`MOSTLY_IDLE`] on a GPU that has MIG.
    fn most_copies_estimated(&self, sharing: Sharing) -> Option<u32> {
        let evidence = self.current.evidence;
        if evidence.setting.clients > 1 {
            return None;
        }
        let load = self.load();
        let busy;
        let busy_under_mps;
        if let Some(by_counters) = load.busy() {
            busy = by_counters.max(load.bus().unwrap_or(0.0));
            busy_under_mps = busy;
        } else {
            busy = busy_by_throughput(self.all, self.current, self.profile)?;
            busy_under_mps = with_contention(busy);
        }
        if busy > MOSTLY_IDLE && evidence.gpu.has_mig() {
            return None;
        }
        let slowdown = |clients: u32| match sharing {
            Sharing::Mps => mps_slowdown(clients, busy_under_mps),
            // Without a reading, a copy is taken to use all of its turn.
            Sharing::TimeSlicing => time_sliced_slowdown(clients, load.engine.unwrap_or(1.0)),
        };
        (2..=self.most_copies_that_fit()?)
            .take_while(|clients| self.can_afford(slowdown(*clients)))
            .last()
    }

    /// Returns how many copies could share this profile in this way: by measurements if that way was ever run there,
    /// and otherwise by an estimate. None if no copies can share. Each copy's memory limit is unknown if the profile's
    /// memory is.
    pub fn advice(&self, sharing: Sharing) -> Option<SharingAdvice> {
        let tried = self.settings_run_with(sharing);
        let copies = if tried.is_empty() {
            self.most_copies_estimated(sharing)?
        } else {
            self.most_copies_measured(&tried)?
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

    type MeasuredRow = HashMap<String, String>;

    /// The number of cases, the median error and how often the estimate is too fast, in percent.
    fn score(column: &str, estimate: impl Fn(u32, &dyn Fn(&str) -> f64) -> f64) -> [usize; 3] {
        let table = std::fs::read(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/data/h200/workloads.csv"
        ))
        .unwrap();
        let mut errors = Vec::new();
        for row in csv::Reader::from_reader(&table[..])
            .deserialize::<MeasuredRow>()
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
