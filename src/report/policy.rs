//! The Actions as a scheduler is to pass them on or apply them. It prints what was decided, and decides nothing.

use itertools::Itertools;

use super::{
    reasons::wording,
    words::{show_factor, word},
};
use crate::{
    decision::routes,
    hardware::ProfileId,
    model::{
        Reason, Site,
        display::{show_percent, show_time},
        period::DAY_MS,
        policy::{LeftOut, Mode, Policy, PolicyEntry, PolicySlice},
    },
    schedulers::{Scheduler, traits::PolicyLanguage},
    tuning::{Advice, advice::Candidate},
    usage::{self, DecidedWorkload},
};

/// A failure can withdraw a workload only once it is recorded.
const STALE_HISTORY_MS: i64 = 2 * DAY_MS;
const STALE_SITE_HOURS: i64 = 24;

/// Says so if no run was recorded in the two days before `as_of`. None if one was, or if no run has a date.
pub(crate) fn stale_history(all: &[DecidedWorkload], as_of: i64) -> Option<String> {
    let last = all
        .iter()
        .filter_map(|decided| decided.sized.jobs.last_run_at)
        .max()?;
    if as_of - last <= STALE_HISTORY_MS {
        return None;
    }
    Some(format!(
        "the history ends at {}, so no later failure can withdraw a workload",
        show_time(last)
    ))
}

/// Writes the policy of one scheduler.
pub(crate) struct PolicyWriter<'a> {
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

/// What a job's submitter is told of its slice. The scheduler's code adds the last full stop.
pub(super) fn message_to_submitter(advice: &Advice, slice: &Candidate) -> String {
    if advice.facts.leaves_gpu_unused {
        return format!(
            "this job has never used its GPU, so take the GPU out of its request. Until then, a {} slice is enough",
            slice.profile
        );
    }
    let verb = if advice.firm { "fits" } else { "may fit" };
    let saving = show_percent(1.0 - advice.cost_against_whole(slice));
    let mut text = format!(
        "this job {verb} on a {} slice, which saves {saving} of its GPU time",
        slice.profile
    );
    let percent_longer = (100.0 * (advice.slowdown_against_whole(slice) - 1.0)).round();
    if percent_longer >= 1.0 {
        text += &format!(". It should take about {percent_longer}% longer");
    }
    if let Some(slowdown) = slice.burst_slowdown()
        && slowdown > 1.0
    {
        text += &format!(
            ". Each burst of work may take {} times as long",
            show_factor(slowdown)
        );
    }
    text
}

/// A policy holds only so many entries. Those that it applies come first, and among them those that gain most.
fn in_order_of_need(a: &DecidedWorkload, b: &DecidedWorkload) -> std::cmp::Ordering {
    let mode = |decided: &DecidedWorkload| decided.action.policy_limit.mode;
    let gain = |decided: &DecidedWorkload| {
        decided.sized.hours_freed(decided.action.frees) + decided.sized.held.saved.unwrap_or(0.0)
    };
    mode(b).cmp(&mode(a)).then(gain(b).total_cmp(&gain(a)))
}

fn message(reason: Reason, decided: &DecidedWorkload) -> String {
    word(reason, &decided.sized, &decided.site).message()
}

/// Why the policy names no slice for a workload. None if the workload simply needs its whole GPU.
fn why_no_slice(decided: &DecidedWorkload) -> Option<String> {
    if decided.sized.standing.ruled_out.is_some() {
        return Some(message(Reason::Withdrawn, decided));
    }
    Some(wording(decided.action.why?, decided).message())
}

impl PolicyWriter<'_> {
    /// `all` are the whole site's workloads, since they compete for the policy's space. It lists those that are shown.
    pub fn policy(
        &self,
        all: &[DecidedWorkload],
        is_shown: impl Fn(&DecidedWorkload) -> bool,
    ) -> Policy {
        let in_order = all
            .iter()
            .filter(|decided| decided.action.policy_limit.is_on_main_model())
            .filter(|decided| decided.sized.scheduler(self.site) == self.scheduler)
            .sorted_by(|a, b| in_order_of_need(a, b));
        let mut entries = Vec::new();
        let mut left_out = Vec::new();
        let mut space_used = 0;
        for decided in in_order {
            let entry = self.entry(decided, &mut space_used);
            if !is_shown(decided) {
                continue;
            }
            match entry {
                Ok(entry) => entries.extend(entry),
                Err(why) => left_out.push(LeftOut {
                    workload: decided.advice().workload.to_string(),
                    gpu: decided.advice().gpu.to_string(),
                    why,
                }),
            }
        }
        let shown = all
            .iter()
            .filter(|decided| is_shown(decided))
            .cloned()
            .collect_vec();
        Policy {
            mode: self.mode,
            expires_at: (self.now / 1000).saturating_add(self.valid_s as i64),
            entries,
            left_out,
            warnings: self.warnings(all),
            site: self.site.age(),
            actions: usage::listed(&shown),
        }
    }

    /// What makes it unsafe or useless to apply the policy. A policy that only advises has no warnings.
    fn warnings(&self, all: &[DecidedWorkload]) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.mode != Mode::Apply {
            return warnings;
        }
        if !self.site.is_known() {
            warnings.push(
                "the fleet is not known, so nothing is applied; give --nodes or --prometheus"
                    .into(),
            );
        }
        match &self.blind {
            Some(why) => warnings.push(format!("{why}. Nothing is applied")),
            None => warnings.extend(stale_history(all, self.now)),
        }
        let age = self.site.age();
        if age.age_hours.is_some_and(|hours| hours >= STALE_SITE_HOURS) {
            warnings.push(format!("{age}, so its slices may be gone"));
        }
        warnings
    }

    /// None for a profile that the workload was not sized for.
    fn slice(&self, decided: &DecidedWorkload, profile: ProfileId) -> Option<PolicySlice> {
        let candidate = decided.sized.candidate(profile)?;
        let route = routes::best_route(&decided.sized, &decided.site, profile);
        let mut models = self
            .site
            .offers
            .iter()
            .filter(|offer| offer.has(&candidate.profile))
            .map(|offer| &offer.gpu);
        Some(PolicySlice {
            profile: candidate.profile.to_string(),
            bound_s: candidate.seconds_needed.get().map_or(0.0, f64::ceil),
            is_ambiguous: !models.all_equal(),
            ask: route.ask.clone(),
            partition: route.partition.clone(),
            route,
        })
    }

    /// How far the policy goes with a workload. While it is blind to failures, it only advises.
    fn mode_for(&self, decided: &DecidedWorkload) -> Mode {
        let mode = self.mode.min(decided.action.policy_limit.mode);
        if self.blind.is_some() {
            mode.min(Mode::Advise)
        } else {
            mode
        }
    }

    /// Why the policy goes less far with a workload than its own mode. None if it goes that far.
    fn why_not_further(&self, decided: &DecidedWorkload) -> Option<String> {
        let limit = decided.action.policy_limit;
        if self.mode_for(decided) == self.mode {
            None
        } else if self.blind.is_some() && limit.mode > Mode::Advise {
            self.blind.clone()
        } else {
            Some(message(limit.why?, decided))
        }
    }

    /// None where the workload needs its whole GPU, and there is nothing to try. An error says why it is left out.
    fn entry(
        &self,
        decided: &DecidedWorkload,
        space_used: &mut usize,
    ) -> Result<Option<PolicyEntry>, String> {
        let DecidedWorkload { sized, action, .. } = decided;
        let advice = decided.advice();
        if action.policy_limit.mode == Mode::Off
            && let Some(why) = action.policy_limit.why
        {
            return Err(message(why, decided));
        }
        let mode = self.mode_for(decided);
        let trial = if self.has_trials && mode == Mode::Apply {
            action.trial
        } else {
            None
        };
        if action.policy_slice.is_none() && trial.is_none() {
            return match why_no_slice(decided) {
                Some(why) => Err(why),
                None => Ok(None),
            };
        }
        let advised = action.policy_slice.and_then(|slice| sized.candidate(slice));
        let entry = PolicyEntry {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            mode,
            why: self.why_not_further(decided),
            slice: action
                .policy_slice
                .and_then(|slice| self.slice(decided, slice)),
            trial: trial.and_then(|trial| self.slice(decided, trial)),
            message: advised
                .map(|slice| message_to_submitter(advice, slice))
                .unwrap_or_default(),
            kind: advice.kind,
            job_id: sized.jobs.latest_job_id.as_deref().map(String::from),
        };
        *space_used += self
            .language
            .space_of(&entry)
            .map_err(|reason| message(reason, decided))?;
        if *space_used > self.language.most_space() {
            return Err(message(Reason::PolicyIsFull, decided));
        }
        Ok(Some(entry))
    }
}
