//! A workload's advice, in the terms that planning needs.

use itertools::Itertools;

use super::recurrence::is_likely_to_run_again;
use crate::{
    geometry::{
        Batch, Need, Purpose, Replica,
        history::{Arrival, JobNeeds, State},
    },
    hardware::{Gpu, PerProfile, ProfileId},
    model::{Kind, Outcome, Run},
    tuning::{
        Options,
        codes::{Code, Memory, Metric, Verdict},
        report::Recommendation,
    },
};

pub(super) struct Planned<'a> {
    pub advice: Recommendation,
    pub runs: &'a [&'a Run],
    pub job_needs: JobNeeds,
    pub is_recurring: bool,
}

/// The profiles that qualify, smallest first. One instance that takes a whole GPU is no gain on that GPU.
fn qualifying(gpu: &Gpu, advice: &Recommendation, current: ProfileId) -> Vec<ProfileId> {
    let named = advice.candidates.iter().filter(|own| own.qualifies).filter_map(|own| gpu.id(&own.profile));
    let mut profiles = named.collect_vec();
    if profiles.is_empty() {
        // One that cannot be sized, or fits nowhere, is left where it is unless memory forces it off.
        let closest = advice.profile.as_deref().and_then(|closest| gpu.id(closest));
        profiles.push(closest.unwrap_or(if advice.verdict == Verdict::NoFit { gpu.whole() } else { current }));
    }
    let is_pointless = |id: ProfileId| id != current && (gpu[id].share >= 1.0 || !gpu[id].can_be_placed());
    profiles.into_iter().map(|id| if is_pointless(id) { gpu.whole() } else { id }).sorted().dedup().collect()
}

impl<'a> Planned<'a> {
    /// None if it is not known what the workload asks for today.
    pub fn new(gpu: &Gpu, advice: Recommendation, runs: &'a [&'a Run], options: &Options) -> Option<Self> {
        let current = gpu.id(&advice.current_profile)?;
        let candidates = PerProfile::new(gpu, |profile| advice.candidate(&gpu[profile].name));
        let job_needs = JobNeeds {
            name: advice.workload.clone(),
            current,
            acceptable: qualifying(gpu, &advice, current),
            is_fixed: false,
            pace: candidates.map(|_, candidate| candidate.map_or(1.0, |candidate| candidate.slowdown)),
            on_target: candidates
                .map(|_, own| own.is_none_or(|c| c.likely_meets_target && c.memory != Memory::TooSmall)),
        };
        Some(Self { job_needs, is_recurring: is_likely_to_run_again(&advice, runs, options), advice, runs })
    }

    /// Nobody will change the request of a one-off job, and a plan moves none on advice that is only something to try.
    pub fn fix_unless_it_may_move(&mut self, gpu: &Gpu) {
        let is_sure = self.advice.firm || self.advice.verdict != Verdict::Shrink;
        if self.is_recurring && is_sure && !self.advice.has(Code::SharedDevice) {
            return;
        }
        let needs = &mut self.job_needs;
        let larger = needs.acceptable.iter().copied().filter(|profile| *profile > needs.current);
        needs.acceptable = [needs.current].into_iter().chain(larger).chain([gpu.whole()]).dedup().collect();
        needs.is_fixed = true;
    }

    /// The runs that are demand: dated, in the period and no trials.
    fn demand(&self, options: &Options) -> impl Iterator<Item = &'a Run> {
        let is_ahead = |run: &Run| options.now.is_some_and(|now| run.is_dated_ahead(now));
        let has_length = |run: &Run| run.duration_s.get().is_some() || run.outcome == Outcome::Running;
        self.runs
            .iter()
            .copied()
            .filter(move |run| options.period.overlaps(run) && has_length(run) && !run.is_trial() && !is_ahead(run))
    }

    pub fn is_undated(&self) -> bool {
        let has_length = |run: &Run| run.duration_s.get().is_some() || run.outcome == Outcome::Running;
        !self.runs.iter().any(|run| run.started_at.is_some() && has_length(run) && !run.is_trial())
    }

    /// Each with the part of its devices that was its own. `workload` is its place in the history.
    pub fn arrivals(&self, gpu: &Gpu, workload: usize, options: &Options) -> Vec<(Arrival, f64)> {
        let kind = self.advice.kind;
        let arrival = |run: &Run| {
            let started_at = run.counted_from()?.max(options.period.since.unwrap_or(i64::MIN));
            let state = match run.is_live_at(options.ends_at)
                || (run.outcome == Outcome::Running && run.duration_s.get().is_none())
            {
                true if kind == Kind::Service => State::Serving,
                true => State::Running,
                false => State::Ended,
            };
            let until_the_end = || (options.ends_at.unwrap_or(started_at) - started_at) as f64 / 1000.0 + 1.0;
            let has_fixed_length = kind.is_open_ended() || run.outcome == Outcome::Running || run.left_gpu_unused();
            let job = Arrival {
                workload,
                started_at,
                submitted_at: run.submitted_at.filter(|_| run.started_at == Some(started_at)).unwrap_or(started_at),
                seconds: options.period.seconds_of(run).unwrap_or_else(until_the_end),
                state,
                ran_on: gpu.id(&run.profile).filter(|_| !has_fixed_length),
                devices: run.devices() as usize,
                is_wide: run.spans_gpus(),
            };
            Some((job, if run.devices() == 1 { run.own_part() } else { 1.0 }))
        };
        self.demand(options).filter_map(arrival).collect()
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
