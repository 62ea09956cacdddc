//! Which size a workload is to ask for on the site as it is, and what keeps it from its ideal one. It ignores waste.

use super::WorkloadOnSite;
use crate::{
    hardware::ProfileId,
    model::{
        Reason, Site,
        action::{ActionKind, Mover},
        codes::Verdict,
    },
};

/// A change of size, or the lack of one.
pub(super) struct Resize {
    pub kind: ActionKind,
    /// The profile to ask for today. None if that is the current one.
    pub ask: Option<ProfileId>,
    /// The profile that `kind` is about.
    pub about: ProfileId,
    /// The profile that the workload would get, if it were not for `why`.
    pub ideal: ProfileId,
    /// Why the change is not simply the advice.
    pub why: Option<Reason>,
}

/// The three profiles that the rules compare.
#[derive(Clone, Copy)]
struct ComparedProfiles {
    current: ProfileId,
    ideal: ProfileId,
    /// What can be asked for today.
    today: ProfileId,
}

impl Resize {
    /// Decides which size a workload is to ask for on the site as it is, and why that is not the ideal size, if it is
    /// not. Where a move would need GPUs to be cut anew, a slice that the site already has is pointed to if possible.
    /// None for a workload that is not replayed: a system pod, or one whose current profile is unknown.
    pub fn of(on_site: &WorkloadOnSite, site: &Site) -> Option<Self> {
        let current = on_site.needs.as_ref()?.current;
        let ideal = ideal_profile(on_site, current);
        let today = profile_for_today(on_site, site, current, ideal);
        let profiles = ComparedProfiles {
            current,
            ideal,
            today,
        };
        let why = why_not_as_advised(on_site, site, profiles);
        let kind = kind_of_change(on_site, profiles, why);
        if kind == ActionKind::MoveAfterRecut
            && why != Some(Reason::FailedOnSlice)
            && let Some(resize) = blocked_move_to_existing_slice(on_site, site, profiles)
        {
            return Some(resize);
        }
        let awaits_ideal =
            today == current && matches!(kind, ActionKind::MoveAfterRecut | ActionKind::Grow);
        Some(Self {
            kind,
            ask: if today == current { None } else { Some(today) },
            about: if awaits_ideal { ideal } else { today },
            ideal,
            why,
        })
    }
}

/// Returns a move to a smaller slice that the site already has, but that the workload cannot use today, with the
/// obstacle as its reason. Takes the smallest suitable slice that is barred because the job asks for too much, such as
/// time or CPUs. Failing that, takes the smallest whose devices are all out of service. None if there is neither.
/// A slice that is not known to save GPU time is passed over.
fn blocked_move_to_existing_slice(
    on_site: &WorkloadOnSite,
    site: &Site,
    profiles: ComparedProfiles,
) -> Option<Resize> {
    let smaller = || {
        on_site
            .will_do
            .iter()
            .filter(|profile| *profile < profiles.current)
            .filter(|profile| {
                on_site
                    .sized
                    .part_savable_on(*profile)
                    .is_some_and(|part| part > 0.0)
            })
    };
    let blocked = |profile: ProfileId, why: Reason| Resize {
        kind: ActionKind::MoveAfterRecut,
        ask: None,
        about: profile,
        ideal: profile,
        why: Some(why),
    };
    for profile in smaller() {
        if let Some(why) = on_site.access.why_barred(profile)
            && why.is_asking_too_much()
        {
            return Some(blocked(profile, why));
        }
    }
    let profile = smaller().find(|profile| is_out_of_service(on_site, site, *profile))?;
    Some(blocked(profile, Reason::AllOutOfService { profile }))
}

/// Whether the site has devices of a profile, and none of them takes jobs.
fn is_out_of_service(on_site: &WorkloadOnSite, site: &Site, profile: ProfileId) -> bool {
    let gpu = &on_site.sized.gpu;
    let is_listed = site
        .offers_with(&gpu.name, &gpu[profile].name)
        .next()
        .is_some();
    is_listed && !on_site.sized.is_in_service(profile, site)
}

/// Returns the profile that a workload would ask for on a site that had everything: the smallest that will do. After an
/// unexplained failure it is a whole GPU. It is `current` if the advice is to keep that, the workload cannot be sized,
/// or no profile will do.
fn ideal_profile(on_site: &WorkloadOnSite, current: ProfileId) -> ProfileId {
    let sized = on_site.sized;
    if sized.has_unexplained_failure() {
        return sized.gpu.whole();
    }
    if matches!(sized.advice.verdict, Verdict::Keep | Verdict::Unsizable) {
        return current;
    }
    on_site.will_do.smallest().unwrap_or(current)
}

/// Returns the profile that a workload is to ask for on the site as it is. That is `ideal` if the site is not known,
/// and `current` if that is ideal and may be among the site's unidentified devices. Otherwise it is the first of these
/// that exists:
///
/// 1. the replay's choice, if somebody is expected to change the request;
/// 2. the smallest open profile from `ideal` upward, if `ideal` is a change;
/// 3. the smallest open profile that will do from `current` upward, counting `current` and a whole GPU;
/// 4. `current`.
fn profile_for_today(
    on_site: &WorkloadOnSite,
    site: &Site,
    current: ProfileId,
    ideal: ProfileId,
) -> ProfileId {
    if !site.is_known() {
        return ideal;
    }
    // A workload is not sent away from a size that the site may well still have.
    if ideal == current && may_be_among_unidentified_devices(on_site, site, current) {
        return current;
    }
    if on_site.mover().is_some()
        && let Some(settled) = on_site.settled
    {
        return settled;
    }
    if ideal != current
        && let Some(nearest) = smallest_open_profile(on_site, current, ideal)
    {
        return nearest;
    }
    let mut fallbacks = on_site
        .needs
        .iter()
        .flat_map(|needs| needs.fallbacks.iter());
    fallbacks
        .find(|profile| on_site.access.is_open(*profile))
        .unwrap_or(current)
}

/// Returns the smallest profile from `ideal` upward that will do and on which the workload's jobs could start. A
/// profile that is smaller than `current` is skipped if its instances are never free. None if no profile is left.
fn smallest_open_profile(
    on_site: &WorkloadOnSite,
    current: ProfileId,
    ideal: ProfileId,
) -> Option<ProfileId> {
    on_site
        .will_do
        .iter()
        .filter(|profile| *profile >= ideal)
        .filter(|profile| *profile >= current || !on_site.never_free.contains(*profile))
        .find(|profile| on_site.access.is_open(*profile))
}

/// Whether the site has no device in service that is known to be this profile, but lists devices of an uncertain
/// profile that could be it.
fn may_be_among_unidentified_devices(
    on_site: &WorkloadOnSite,
    site: &Site,
    profile: ProfileId,
) -> bool {
    let gpu = &on_site.sized.gpu;
    !on_site.sized.is_in_service(profile, site)
        && site.unsettled_offer(gpu, &gpu[profile].name).is_some()
}

/// Returns the reason to show with a workload's change of size: a failure on a slice, or what the site lacks, bars or
/// has no room for. If the workload gets its ideal profile, the reason may be that no room was kept for the move. None
/// if there is nothing to explain.
fn why_not_as_advised(
    on_site: &WorkloadOnSite,
    site: &Site,
    profiles: ComparedProfiles,
) -> Option<Reason> {
    let ComparedProfiles {
        current,
        ideal,
        today,
    } = profiles;
    let sized = on_site.sized;
    let has_model = site.has_model(&sized.gpu.name);
    if sized.standing.watched.is_some() {
        return Some(Reason::FailedOnSlice);
    }
    if today != ideal && may_be_among_unidentified_devices(on_site, site, ideal) {
        return Some(Reason::SiteUnsettled { profile: ideal });
    }
    let grows_without_need = today > current && !sized.advice.is_at_risk();
    if has_model && grows_without_need && !sized.is_in_service(current, site) {
        return Some(why_missing(on_site, site, current, current));
    }
    if today == ideal {
        return why_not_counted_on(on_site, site, profiles);
    }
    if !has_model {
        return Some(Reason::ModelNotOnSite);
    }
    if !sized.is_in_service(ideal, site) {
        return Some(why_missing(on_site, site, ideal, current));
    }
    Some(why_closed(on_site, site, ideal).unwrap_or(Reason::NoRoom { profile: ideal }))
}

/// Returns why the replay kept no room for a firmly advised move to a smaller profile: the workload shares its device,
/// or else it has paused for too long. None if there is no such move, or room was kept. Also None where no replay could
/// have kept room: on an unknown site, for undated runs, or for a service that is sized for a rate.
fn why_not_counted_on(
    on_site: &WorkloadOnSite,
    site: &Site,
    profiles: ComparedProfiles,
) -> Option<Reason> {
    let sized = on_site.sized;
    let is_firm_move = profiles.today < profiles.current && sized.advice.firm;
    let could_be_replayed =
        site.is_known() && sized.jobs.has_replayable_runs && !sized.advice.has_rate();
    if !is_firm_move || !could_be_replayed || on_site.mover().is_some() {
        None
    } else if sized.advice.facts.shares_device {
        Some(Reason::NotCountedOnWhileSharing)
    } else {
        Some(Reason::NotCountedOnAfterPause)
    }
}

/// Returns why no device of `profile` takes jobs: the site has none, or all are out of service. The reason also tells
/// whether this is the workload's `current` profile.
fn why_missing(
    on_site: &WorkloadOnSite,
    site: &Site,
    profile: ProfileId,
    current: ProfileId,
) -> Reason {
    let is_out = is_out_of_service(on_site, site, profile);
    if profile == current && is_out {
        Reason::CurrentProfileOutOfService
    } else if profile == current {
        Reason::CurrentProfileIsGone
    } else if is_out {
        Reason::AllOutOfService { profile }
    } else {
        Reason::NotCutYet { profile }
    }
}

/// Returns what keeps a workload off a profile that the site has, other than a lack of room. A barred queue keeps any
/// workload off. One that the policy has dropped gets the reason for that. An uncertain route, a slow queue or a small
/// quota counts only where the policy chooses the profile. None if nothing of this applies.
fn why_closed(on_site: &WorkloadOnSite, site: &Site, profile: ProfileId) -> Option<Reason> {
    if let Some(reason) = on_site.access.why_barred(profile) {
        return Some(reason);
    }
    if on_site.is_dropped_by_policy(site) {
        return on_site.policy_limit.why;
    }
    // An owner may take a route that is in doubt, or join a slow queue.
    if on_site.mover() != Some(Mover::Policy) {
        return None;
    }
    on_site
        .access
        .why_in_doubt(profile)
        .or(on_site.why_closed(profile))
}

/// Names the Action for a change from the `current` profile to the one for `today`. A larger profile is `Grow`. A
/// smaller one is `Move` if the advice is firm, and `Measure` if not. After an unexplained failure it is always
/// `Measure`.
///
/// If the profile stays the same, a larger `ideal` is `Grow`, and a smaller one with firm advice is `MoveAfterRecut`.
/// All else is `Keep`, as is a smaller ideal that the site may already have, and any ideal on a GPU model that the site
/// lacks.
fn kind_of_change(
    on_site: &WorkloadOnSite,
    profiles: ComparedProfiles,
    why: Option<Reason>,
) -> ActionKind {
    let ComparedProfiles {
        current,
        ideal,
        today,
    } = profiles;
    let is_firm = on_site.sized.advice.firm;
    if on_site.sized.has_unexplained_failure() {
        return ActionKind::Measure;
    }
    if today < current {
        return if is_firm {
            ActionKind::Move
        } else {
            ActionKind::Measure
        };
    }
    if today > current {
        return ActionKind::Grow;
    }
    // From here on, the workload has nothing better to ask for today.
    if ideal == current || why == Some(Reason::ModelNotOnSite) {
        return ActionKind::Keep;
    }
    if ideal > current {
        return ActionKind::Grow;
    }
    let is_unsettled = matches!(why, Some(Reason::SiteUnsettled { .. }));
    if is_firm && !is_unsettled {
        ActionKind::MoveAfterRecut
    } else {
        ActionKind::Keep
    }
}
