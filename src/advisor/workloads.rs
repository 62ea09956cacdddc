//! A workload's advice, in the terms that planning needs.

use itertools::Itertools;

use crate::{
    geometry::{
        Batch, Need, Purpose, Replica,
        arrivals::{Arrival, JobNeeds},
    },
    hardware::{Gpu, PerProfile, ProfileId},
    model::{Outcome, Run},
    tuning::{
        codes::{Memory, Metric, Verdict},
        report::Recommendation,
    },
};

pub(super) struct Planned<'a> {
    pub advice: Recommendation,
    pub runs: &'a [&'a Run],
    pub job_needs: JobNeeds,
}

impl<'a> Planned<'a> {
    /// None if it is not known what the workload asks for today.
    pub fn new(gpu: &Gpu, advice: Recommendation, runs: &'a [&'a Run]) -> Option<Self> {
        let (current, whole) = (gpu.id(&advice.current_profile)?, gpu.whole());
        let qualifying = advice
            .candidates
            .iter()
            .filter(|candidate| candidate.qualifies)
            .filter_map(|candidate| gpu.id(&candidate.profile));
        let mut acceptable = qualifying.collect_vec();
        if acceptable.is_empty() {
            // One that cannot be sized, or fits nowhere, is left where it is unless memory forces it off.
            acceptable.push(
                advice
                    .profile
                    .as_deref()
                    .and_then(|closest| gpu.id(closest))
                    .unwrap_or(if advice.verdict == Verdict::NoFit { whole } else { current }),
            );
        }
        if gpu[acceptable[0]].share >= 1.0 {
            acceptable = vec![whole];
        }
        let candidates = PerProfile::new(gpu, |profile| advice.candidate(&gpu[profile].name));
        let pace = candidates.map(|_, candidate| candidate.map_or(1.0, |candidate| candidate.slowdown));
        let on_target = candidates
            .map(|_, candidate| candidate.is_none_or(|c| c.likely_meets_target && c.memory != Memory::TooSmall));
        Some(Self { job_needs: JobNeeds { current, acceptable, pace, on_target }, advice, runs })
    }

    /// Its dated runs. Trials are not demand.
    pub fn arrivals<'s>(&'s self, gpu: &'s Gpu) -> impl Iterator<Item = Arrival<'s>> {
        self.runs.iter().filter(|run| !run.is_trial()).filter_map(|run| {
            Some(Arrival {
                needs: &self.job_needs,
                started_at: run.started_at?,
                submitted_at: run.submitted_at.or(run.started_at)?,
                seconds: run.duration_s.get().or((run.outcome == Outcome::Running).then_some(0.0))?,
                is_running: run.outcome == Outcome::Running,
                ran_on: if run.outcome == Outcome::Running { None } else { gpu.id(&run.profile) },
                devices: run.devices() as usize,
            })
        })
    }

    /// For a workload whose runs have no times: one copy, always there.
    pub fn standing_need(&self) -> Need {
        let count = self
            .runs
            .iter()
            .filter(|run| run.profile == self.advice.current_profile)
            .map(|run| run.devices() as usize)
            .max()
            .unwrap_or(1);
        let purpose = Purpose { workload: Some(self.advice.workload.clone()), ..Purpose::default() };
        Need::Instances { count, profiles: self.job_needs.acceptable.clone(), purpose }
    }

    /// For a workload whose target has a rate.
    pub fn service_need(&self, gpu: &Gpu) -> Option<Need> {
        let service = self.advice.service.as_ref()?;
        let replicas = service.options.iter().filter_map(|option| {
            Some(Replica {
                profile: gpu.id(&option.profile)?,
                setting: option.setting,
                throughput: option.throughput_bound,
            })
        });
        Some(Need::Service {
            workload: self.advice.workload.clone(),
            rate: service.rate?,
            replicas: replicas.collect(),
        })
    }

    /// None if its durations are not known, or if it takes several devices at once.
    pub fn batch(&self, gpu: &Gpu, count: usize) -> Option<Batch> {
        let on_current = self.runs.iter().filter(|run| run.profile == self.advice.current_profile);
        let (_, devices) = on_current.map(|run| (run.started_at, run.devices())).max()?;
        if devices > 1 || self.advice.metric != Metric::DurationS {
            return None;
        }
        let seconds = |profile: ProfileId| Some(self.advice.candidate(&gpu[profile].name)?.estimate);
        Some(Batch {
            workload: self.advice.workload.clone(),
            count,
            seconds: self
                .job_needs
                .acceptable
                .iter()
                .map(|&profile| Some((profile, seconds(profile)?)))
                .collect::<Option<_>>()?,
            whole_gpu_seconds: seconds(gpu.whole())?,
        })
    }
}
