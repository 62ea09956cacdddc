//! The released JSON of `recommend`. No rule reads these types.

use serde::Serialize;

use super::{
    action,
    reasons::{self, ShownReason},
    requests,
    sizes::{ShownCandidate, ShownSharing},
};
use crate::{
    model::{
        Kind, Setting, Site,
        action::ShownAction,
        codes::{Metric, Verdict},
        limit::Limit,
        period::NamedPeriod,
        request::Request,
        site::SiteAge,
    },
    tuning::advice::{FollowUp, Service},
    usage::{self, DecidedWorkload},
};

/// The answer to a [`Query`](crate::Query).
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Report {
    /// One for each workload and GPU model, ordered by name, or with `limit` by importance.
    pub recommendations: Vec<Recommendation>,
    #[serde(flatten)]
    scope: ReportScope,
}

/// What all of a report's recommendations have in common.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Scope)]
struct ReportScope {
    /// The time over which the hours are counted.
    period: NamedPeriod,
    /// Where the site is from, and what it leaves unsettled.
    site: SiteAge,
    /// The currency of the costs.
    currency: Option<String>,
}

/// The advice for one workload on one GPU model.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Recommendation {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The profile that the workload uses now. `full` is MIG off.
    pub current_profile: String,
    /// What sort of job it is.
    pub kind: Kind,
    /// What to do on the site as it is.
    #[serde(flatten)]
    pub(crate) action: ShownAction,
    /// How the size that the workload needs compares with the size that it has.
    pub verdict: Verdict,
    /// False for advice that rests on so little that it is only something to try.
    pub firm: bool,
    /// The smallest profile that will do or, for [`Verdict::NoFit`], the closest.
    pub profile: Option<String>,
    /// The profile on which one more run would check the Action or, for `keep`, might change it.
    pub next_trial: Option<String>,
    /// The unit of the candidates' estimates.
    pub metric: Metric,
    /// Smallest first.
    pub candidates: Vec<ShownCandidate>,
    /// The most important first.
    pub reasons: Vec<ShownReason>,
    /// The limits that the advice must meet, all at once.
    pub targets: Vec<Limit>,
    /// The chance that a bound holds.
    confidence: f64,
    /// The profile that slowdown is measured against.
    reference_profile: Option<String>,
    /// The qualifying profile that costs least GPU time, where that is not `profile`.
    cheapest_profile: Option<String>,
    /// The batch size and the sharing that the advice is for.
    setting: Option<Setting>,
    /// How many runs the workload has on this GPU model.
    runs: usize,
    /// The highest memory peak of its runs.
    pub peak_memory_mib: Option<f64>,
    /// How busy it keeps its current profile over all its hours: SM activity, else engine activity.
    activity: Option<f64>,
    /// The GPU time that it holds.
    pub savings: Savings,
    /// How the last move to a smaller profile turned out. Null if none was measured.
    follow_up: Option<FollowUp>,
    /// The lines to paste. Empty unless there is a change to make that the site allows today.
    pub requests: Vec<Request>,
    /// The ways to serve a workload that has a throughput and a latency.
    service: Option<Service>,
    /// How many copies could share one instance.
    sharing: Vec<ShownSharing>,
}

/// GPU time within the report's period.
#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Savings {
    /// Share of a GPU times hours, of all the workload's runs.
    pub gpu_hours_held: Option<f64>,
    /// Share of a GPU times hours, of the runs on the workload's current profile.
    pub gpu_hours_now: Option<f64>,
    /// The part of what is held in which it did no work.
    pub gpu_hours_idle: Option<f64>,
    /// What its runs on less than it once had have freed.
    pub gpu_hours_already_saved: Option<f64>,
}

impl Recommendation {
    /// The GPU-hours that its Action would have freed, after the slowdown. Negative where the Action costs more.
    pub fn savable_gpu_hours(&self) -> Option<f64> {
        self.action.gpu_hours
    }

    fn of(decided: &DecidedWorkload, with_other_tools: bool) -> Self {
        let advice = decided.advice();
        Self {
            workload: advice.workload.to_string(),
            gpu: advice.gpu.to_string(),
            current_profile: advice.current_profile.to_string(),
            kind: advice.kind,
            action: action::shown(decided),
            verdict: advice.verdict,
            firm: advice.firm,
            profile: advice.profile.as_deref().map(String::from),
            next_trial: action::next_trial(decided).map(String::from),
            metric: advice.metric,
            candidates: advice.candidates.iter().map(ShownCandidate::of).collect(),
            reasons: reasons::shown(decided),
            targets: advice.targets.clone(),
            confidence: advice.confidence,
            reference_profile: advice.reference_profile.as_deref().map(String::from),
            cheapest_profile: advice.cheapest_profile.as_deref().map(String::from),
            setting: advice.setting,
            runs: advice.runs,
            peak_memory_mib: advice.peak_memory_mib,
            activity: advice.activity,
            savings: Savings {
                gpu_hours_held: decided.hours.all,
                gpu_hours_now: decided.hours.now,
                gpu_hours_idle: decided.hours.idle,
                gpu_hours_already_saved: decided.hours.saved,
            },
            follow_up: advice.follow_up.as_deref().cloned(),
            requests: requests::to_paste(decided, with_other_tools),
            service: advice.service.as_deref().cloned(),
            sharing: advice.sharing.iter().map(ShownSharing::of).collect(),
        }
    }
}

impl ReportScope {
    fn of(all: &[DecidedWorkload], site: &Site) -> Self {
        Self {
            period: usage::period_of(all).named(),
            site: site.age(),
            currency: all
                .first()
                .and_then(|decided| decided.prices.currency.clone()),
        }
    }
}

/// Makes each recommendation only when it is written. All of a large site's would take hundreds of MiB.
struct LazyRecommendations<'a> {
    all: &'a [DecidedWorkload],
    with_other_tools: bool,
}

impl Serialize for LazyRecommendations<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            self.all
                .iter()
                .map(|decided| Recommendation::of(decided, self.with_other_tools)),
        )
    }
}

impl Report {
    pub(crate) fn of(all: &[DecidedWorkload]) -> Self {
        Self {
            recommendations: all
                .iter()
                .map(|decided| Recommendation::of(decided, false))
                .collect(),
            scope: ReportScope::of(all, &Site::default()),
        }
    }

    /// What writes the JSON of a report, without ever holding all of it.
    pub(crate) fn streamed<'a>(
        all: &'a [DecidedWorkload],
        site: &Site,
        with_other_tools: bool,
    ) -> impl Serialize + use<'a> {
        #[derive(Serialize)]
        struct StreamedReport<'a> {
            recommendations: LazyRecommendations<'a>,
            #[serde(flatten)]
            scope: ReportScope,
        }
        StreamedReport {
            recommendations: LazyRecommendations {
                all,
                with_other_tools,
            },
            scope: ReportScope::of(all, site),
        }
    }
}
