//! The Actions as a scheduler is to pass them on or apply them. It prints what was decided, and decides nothing.

use itertools::Itertools;

use crate::{
    hardware::ProfileId,
    model::{
        Site,
        display::show_time,
        period::DAY_MS,
        policy::{LeftOut, Mode, Policy, PolicyEntry, Slice},
    },
    schedulers::{Scheduler, traits::PolicyLanguage},
    tuning::{Advice, advice::Candidate},
    usage::{self, DecidedWorkload},
};

/// A failure can withdraw a workload only once it is recorded.
const STALE_HISTORY_MS: i64 = 2 * DAY_MS;
const STALE_SITE_HOURS: i64 = 24;

/// Says so if no run was recorded in the two days before `as_of`.
pub(crate) fn stale_history(all: &[DecidedWorkload], as_of: i64) -> Option<String> {
    let last = all
        .iter()
        .filter_map(|decided| decided.sized.demand.last_run_at)
        .max()?;
    (as_of - last > STALE_HISTORY_MS).then(|| {
        format!(
            "the history ends at {}, so no later failure can withdraw a workload",
            show_time(last)
        )
    })
}

pub(crate) struct Writer<'a> {
    pub scheduler: Scheduler,
    pub language: &'a dyn PolicyLanguage,
    pub mode: Mode,
    pub has_trials: bool,
    pub valid_s: f64,
    pub site: &'a Site,

    /// Epoch milliseconds.
    pub now: i64,
    /// Why failures would not be seen, so that nothing may be applied.
    pub blind: Option<String>,
}

fn message(advice: &Advice, slice: &Candidate) -> String {
    let savable = 100.0 * (1.0 - advice.cost_against_whole(slice));
    let bursts = slice
        .burst_slowdown()
        .map(|factor| format!(", and bursts of work up to {factor:.1}x"))
        .unwrap_or_default();
    let verb = if advice.firm { "fits" } else { "may fit" };
    format!(
        "this job {verb} on a {} slice, which saves {savable:.0}% of its GPU time. It should take {:.2}x as long{bursts}",
        slice.profile,
        advice.slowdown_against_whole(slice)
    )
}

/// A policy holds only so many entries. Those that it applies come first, and among them those that gain most.
fn in_order_of_need(a: &DecidedWorkload, b: &DecidedWorkload) -> std::cmp::Ordering {
    let gain = |decided: &DecidedWorkload| {
        decided.sized.hours_freed(decided.action.frees) + decided.sized.held.saved.unwrap_or(0.0)
    };
    b.action
        .policy_limit
        .mode
        .cmp(&a.action.policy_limit.mode)
        .then(gain(b).total_cmp(&gain(a)))
}

impl Writer<'_> {
    /// `all` are the whole site's. Of them it shows those that are `shown`.
    pub fn policy(
        &self,
        all: &[DecidedWorkload],
        is_shown: impl Fn(&DecidedWorkload) -> bool,
    ) -> Policy {
        let is_ours = |decided: &&DecidedWorkload| {
            decided.action.policy_limit.is_main_model
                && decided.sized.scheduler(self.site) == self.scheduler
        };
        let (mut entries, mut left_out, mut space_used) = (Vec::new(), Vec::new(), 0);
        for decided in all
            .iter()
            .filter(is_ours)
            .sorted_by(|a, b| in_order_of_need(a, b))
        {
            let workload = decided.advice().workload.to_string();
            let gpu = decided.advice().gpu.to_string();
            match self.entry(decided, &mut space_used) {
                _ if !is_shown(decided) => {}
                Ok(entry) => entries.extend(entry),
                Err(why) => left_out.push(LeftOut { workload, gpu, why }),
            }
        }
        let actions = usage::listed(
            &all.iter()
                .filter(|decided| is_shown(decided))
                .cloned()
                .collect_vec(),
        );
        let expires_at = (self.now / 1000).saturating_add(self.valid_s as i64);
        Policy {
            mode: self.mode,
            expires_at,
            entries,
            left_out,
            warnings: self.warnings(all),
            site: self.site.age(),
            actions,
        }
    }

    fn warnings(&self, all: &[DecidedWorkload]) -> Vec<String> {
        let no_fleet =
            "the fleet is not known, so nothing is applied; give --nodes or --prometheus";
        let blind = self
            .blind
            .as_ref()
            .map(|why| format!("{why}. Nothing is applied"));
        let age = self.site.age();
        let warnings = [
            (!self.site.is_known()).then(|| no_fleet.into()),
            blind.or_else(|| stale_history(all, self.now)),
            (age.age_hours >= Some(STALE_SITE_HOURS))
                .then(|| format!("{age}, so its slices may be gone")),
        ];
        warnings
            .into_iter()
            .flatten()
            .filter(|_| self.mode == Mode::Apply)
            .collect()
    }

    fn slice(&self, decided: &DecidedWorkload, id: ProfileId) -> Option<Slice> {
        let candidate = decided.sized.candidate(id)?;
        let profile = &candidate.profile;
        let route = decided.sized.route(&decided.site, id);
        let models = self
            .site
            .offers
            .iter()
            .filter(|offer| offer.has(profile))
            .map(|offer| &offer.gpu);
        Some(Slice {
            profile: profile.to_string(),
            bound_s: candidate.seconds_needed.get().map_or(0.0, f64::ceil),
            is_ambiguous: !models.into_iter().all_equal(),
            ask: route.ask.clone(),
            partition: route.partition.clone(),
            route,
        })
    }

    /// How far it goes with a workload, and why no further.
    fn mode(&self, decided: &DecidedWorkload) -> (Mode, Option<String>) {
        let policy_limit = decided.action.policy_limit;
        let (mode, why) = match &self.blind {
            Some(why) if policy_limit.mode > Mode::Advise => (Mode::Advise, why.as_str()),
            _ => (policy_limit.mode, policy_limit.why),
        };
        (mode.min(self.mode), (mode < self.mode).then(|| why.into()))
    }

    /// None where the workload needs its whole GPU, and there is nothing to try. An error says why it is left out.
    fn entry(
        &self,
        decided: &DecidedWorkload,
        space_used: &mut usize,
    ) -> Result<Option<PolicyEntry>, String> {
        let DecidedWorkload { sized, action, .. } = decided;
        let advice = decided.advice();
        let site_reason = || decided.site_reason().map(|reason| reason.message);
        if action.policy_limit.mode == Mode::Off {
            return Err(match site_reason() {
                Some(failure) if sized.standing.watched.is_some() => {
                    format!("{}: {failure}", action.policy_limit.why)
                }
                _ => action.policy_limit.why.into(),
            });
        }
        let (mode, why) = self.mode(decided);
        let trial = if self.has_trials && mode == Mode::Apply {
            action.trial
        } else {
            None
        };
        if action.policy_slice.is_none() && trial.is_none() {
            if let Some((_, failure)) = &sized.standing.left {
                return Err(format!(
                    "it is withdrawn: it keeps failing on {}",
                    failure.profile
                ));
            }
            return site_reason().map_or(Ok(None), Err);
        }
        let advised = action.policy_slice.and_then(|slice| sized.candidate(slice));
        let entry = PolicyEntry {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            mode,
            why,
            slice: action
                .policy_slice
                .and_then(|slice| self.slice(decided, slice)),
            trial: trial.and_then(|trial| self.slice(decided, trial)),
            message: advised
                .map(|slice| message(advice, slice))
                .unwrap_or_default(),
            kind: advice.kind,
            job_id: sized.demand.latest_job_id.as_deref().map(String::from),
        };
        *space_used += self.language.space_of(&entry)?;
        if *space_used > self.language.most_space() {
            return Err("the policy is full of workloads that save more".into());
        }
        Ok(Some(entry))
    }
}
