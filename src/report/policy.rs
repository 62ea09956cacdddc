//! The Actions as a scheduler is to pass them on or apply them. It prints what was decided, and decides nothing.

use itertools::Itertools;

use super::{
    reasons::wording,
    words::{Wording, fact, show_factor, word},
};
use crate::{
    decision::routes,
    hardware::ProfileId,
    model::{
        Reason, Site,
        display::{show_percent, show_time},
        pause::{Pause, PauseScope},
        period::DAY_MS,
        policy::{LeftOut, Mode, Policy, PolicyEntry, PolicySlice, RunLength, StuckPodSight},
    },
    schedulers::{Scheduler, kubernetes, traits::PolicyLanguage},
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

/// Says so if nothing would show a pod that is stuck on its slice.
pub(crate) fn why_stuck_pods_are_unseen(sight: StuckPodSight) -> Option<String> {
    let why = "a pod that is stuck on its slice would not be seen: that needs --prometheus, with kube-state-metrics' \
               kube_pod_created and kube_pod_container_resource_limits";
    (sight == StuckPodSight::Blind).then(|| why.into())
}

const NEEDS_MARKS: &str = "where a slice is called nvidia.com/gpu, a stuck pod shows only by its label: put \
    pods=[migtune/applied] in kube-state-metrics' --metric-labels-allowlist";

pub(super) fn paused(pause: &Pause) -> String {
    format!("the operator has paused the policy {pause}")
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
    pub stuck_pods: StuckPodSight,
    pub pauses: &'a [Pause],
    /// Finds the pause that covers a workload.
    pub pause_of: &'a dyn Fn(&DecidedWorkload) -> Option<Pause>,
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

pub(super) fn message(reason: Reason, decided: &DecidedWorkload) -> String {
    word(reason, &decided.sized, &decided.site).message()
}

/// Why a workload has no entry. None if it simply needs its whole GPU.
fn why_left_out(decided: &DecidedWorkload) -> Option<Reason> {
    let limit = decided.action.policy_limit;
    match limit.why {
        Some(why) if limit.mode == Mode::Off => Some(why),
        _ => why_no_slice(decided),
    }
}

/// Why the policy names no slice for a workload. None if the workload simply needs its whole GPU.
pub(super) fn why_no_slice(decided: &DecidedWorkload) -> Option<Reason> {
    if decided.sized.standing.ruled_out.is_some() {
        return Some(Reason::Withdrawn);
    }
    decided.action.why
}

/// Says why the workload's jobs cannot get the smallest slice that would do and that the site has. None if there is no
/// such slice, or if no reason is known.
fn why_closed_out(decided: &DecidedWorkload) -> Option<String> {
    let DecidedWorkload { sized, site, .. } = decided;
    if decided.action.policy_limit.mode == Mode::Off {
        return None;
    }
    let is_listed = |profile: ProfileId| {
        site.offers_with(&sized.gpu.name, &sized.gpu[profile].name)
            .next()
            .is_some()
    };
    let would_do = |profile| sized.meets_usual_target(profile) && sized.gains_on_whole_gpu(profile);
    let profile = sized
        .gpu
        .ids()
        .find(|profile| would_do(*profile) && is_listed(*profile))?;
    let why = if !sized.is_in_service(profile, site) {
        Reason::AllOutOfService { profile }
    } else if let Some(barred) = routes::best_route(sized, site, profile).barred {
        barred
    } else {
        decided.action.why?
    };
    Some(word(why, sized, site).fact)
}

/// Words why a workload has no entry. The Action's own reason is about the slice that would do.
pub(super) fn as_left_out(decided: &DecidedWorkload, why: Reason) -> LeftOut {
    let is_actions_own =
        decided.action.why == Some(why) && decided.action.policy_limit.mode != Mode::Off;
    let worded = if is_actions_own {
        wording(why, decided)
    } else {
        word(why, &decided.sized, &decided.site)
    };
    let was_moved = decided.sized.standing.first_marked_at.is_some();
    LeftOut {
        workload: decided.advice().workload.to_string(),
        gpu: decided.advice().gpu.to_string(),
        why: worded.message(),
        why_for_submitter: if was_moved {
            Some(worded.fact)
        } else {
            why_closed_out(decided)
        },
    }
}

/// Returns how long a job takes on one size. Both figures are 0 unless the workload is sized by its length.
fn run_length(size: Option<&Candidate>) -> RunLength {
    if let Some(size) = size
        && let Some(bound_s) = size.seconds_needed.get()
    {
        return RunLength {
            expected_s: size.estimate.ceil(),
            bound_s: bound_s.ceil(),
        };
    }
    RunLength::default()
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
        let mut without_slice = Vec::new();
        for decided in in_order {
            let entry = if self.has_slice_or_trial(decided) {
                self.entry_if_it_fits(decided, &mut space_used).map(Some)
            } else {
                without_slice.push(decided);
                why_left_out(decided).map_or(Ok(None), Err)
            };
            if !is_shown(decided) {
                continue;
            }
            match entry {
                Ok(entry) => entries.extend(entry),
                Err(why) => left_out.push(as_left_out(decided, why)),
            }
        }
        // These get only the space that is left.
        let mut standby = Vec::new();
        for decided in without_slice {
            let action = decided.action;
            if action.policy_limit.mode != Mode::Off
                && !action.open_slices.is_empty()
                && let Ok(entry) = self.entry_if_it_fits(decided, &mut space_used)
                && is_shown(decided)
            {
                standby.push(entry);
            }
        }
        let paused_accounts = self
            .pauses
            .iter()
            .filter(|pause| pause.scope == PauseScope::Account);
        let shown = all
            .iter()
            .filter(|decided| is_shown(decided))
            .cloned()
            .collect_vec();
        Policy {
            mode: self.mode,
            expires_at: (self.now / 1000).saturating_add(self.valid_s as i64),
            entries,
            standby,
            paused_accounts: paused_accounts.map(|pause| pause.name.clone()).collect(),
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
        if all.iter().any(|decided| self.lacks_marks(decided)) {
            warnings.push(format!("{NEEDS_MARKS}. Those slices are only advised"));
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
        let sized = &decided.sized;
        let route = routes::best_route(sized, &decided.site, profile);
        let reached = self
            .site
            .offers_with(&sized.gpu.name, &candidate.profile)
            .filter(|offer| route.leads_to(offer));
        let healthy: usize = reached.map(|offer| offer.healthy).sum();
        let mut models = self
            .site
            .offers
            .iter()
            .filter(|offer| offer.has(&candidate.profile))
            .map(|offer| &offer.gpu);
        Some(PolicySlice {
            profile: candidate.profile.to_string(),
            length: run_length(Some(candidate)),
            meets_usual_target: sized.meets_usual_target(profile)
                && sized.gains_on_whole_gpu(profile),
            doubt: route.doubt.map(|doubt| word(doubt, sized, self.site).fact),
            instances: route.quota.map_or(healthy, |quota| healthy.min(quota.hard)),
            is_ambiguous: !models.all_equal(),
            ask: route.ask.clone(),
            partition: route.partition.clone(),
            route,
        })
    }

    /// Whether the workload's pods could be sent to a slice on which they would not show as stuck.
    fn lacks_marks(&self, decided: &DecidedWorkload) -> bool {
        if self.stuck_pods != StuckPodSight::ByResource {
            return false;
        }
        let action = decided.action;
        let mut slices = action.open_slices.iter().chain(action.policy_slice);
        slices.any(|slice| {
            let route = routes::best_route(&decided.sized, &decided.site, slice);
            !kubernetes::stuck_series::shows_by_resource(&route.ask)
        })
    }

    /// Why the policy may only advise a workload for now, whatever was decided. None if nothing holds it back.
    fn why_held_back(&self, decided: &DecidedWorkload) -> Option<Wording> {
        if let Some(pause) = (self.pause_of)(decided) {
            return Some(fact(paused(&pause)));
        }
        let cause = if self.lacks_marks(decided) {
            NEEDS_MARKS
        } else {
            self.blind.as_deref()?
        };
        Some(fact("migtune could not see a failure just now").operator_can(cause))
    }

    /// How far the policy goes with a workload.
    fn mode_for(&self, decided: &DecidedWorkload) -> Mode {
        let mode = self.mode.min(decided.action.policy_limit.mode);
        if self.why_held_back(decided).is_some() {
            mode.min(Mode::Advise)
        } else {
            mode
        }
    }

    /// Why the policy goes less far with a workload than its own mode. None if it goes that far.
    fn why_not_further(&self, decided: &DecidedWorkload) -> Option<Wording> {
        let limit = decided.action.policy_limit;
        if self.mode_for(decided) == self.mode {
            return None;
        }
        match self.why_held_back(decided) {
            Some(why) if limit.mode > Mode::Advise => Some(why),
            _ => Some(word(limit.why?, &decided.sized, &decided.site)),
        }
    }

    /// None unless the policy has trials, and applies to the workload.
    fn trial_of(&self, decided: &DecidedWorkload) -> Option<ProfileId> {
        if self.has_trials && self.mode_for(decided) == Mode::Apply {
            decided.action.trial
        } else {
            None
        }
    }

    fn has_slice_or_trial(&self, decided: &DecidedWorkload) -> bool {
        let action = decided.action;
        action.policy_limit.mode != Mode::Off
            && (action.policy_slice.is_some() || self.trial_of(decided).is_some())
    }

    fn entry(&self, decided: &DecidedWorkload) -> PolicyEntry {
        let DecidedWorkload { sized, action, .. } = decided;
        let advice = decided.advice();
        let advised = action.policy_slice.and_then(|slice| sized.candidate(slice));
        let why = self.why_not_further(decided);
        let slice = |profile| self.slice(decided, profile);
        PolicyEntry {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            mode: self.mode_for(decided),
            why: why.as_ref().map(Wording::message),
            why_for_submitter: why.map(|why| why.fact),
            slice: action.policy_slice.and_then(slice),
            trial: self.trial_of(decided).and_then(slice),
            choices: action.open_slices.iter().filter_map(slice).collect(),
            whole: run_length(sized.candidate(sized.gpu.whole())),
            images: sized.jobs.images.iter().map(ToString::to_string).collect(),
            takes_any_image: sized.jobs.images.is_empty()
                && self.stuck_pods == StuckPodSight::NotAsked,
            message: advised
                .map(|slice| message_to_submitter(advice, slice))
                .unwrap_or_default(),
            kind: advice.kind,
            job_id: sized.jobs.latest_job_id.as_deref().map(String::from),
        }
    }

    /// Returns a workload's entry, and adds its size to `space_used`. An error says why the policy cannot hold it.
    fn entry_if_it_fits(
        &self,
        decided: &DecidedWorkload,
        space_used: &mut usize,
    ) -> Result<PolicyEntry, Reason> {
        if *space_used <= self.language.most_space() {
            let entry = self.entry(decided);
            *space_used += self.language.space_of(&entry)?;
            if *space_used <= self.language.most_space() {
                return Ok(entry);
            }
        }
        Err(Reason::PolicyIsFull)
    }
}
