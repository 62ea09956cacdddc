//! Who held, wasted and saved what. It owns all hours, and no period of theirs changes an Action. No I/O.

mod decided;
mod hours;
mod moves;
mod spans;
mod totals;

pub(crate) use decided::DecidedWorkload;
pub(crate) use hours::Hours;
pub(crate) use moves::CompletedMove;
use serde::Serialize;
pub(crate) use spans::Spans;
pub(crate) use totals::{listed, period_of, price_mismatches, to_do, total_of_groups};

use crate::{
    decision::standing::Withdrawal,
    model::{action::ListedAction, period::NamedPeriod, site::SiteAge},
};

/// What hours are grouped by.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    utoipa::ToSchema,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub(crate) enum By {
    #[default]
    Owner,
    Team,
    Workload,
    Kind,
    Gpu,
    Node,
}

impl By {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Result<Self, String> {
        name.parse()
            .map_err(|_| "must be owner, team, workload, kind, gpu or node".into())
    }
}

/// GPU time within a period.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Usage {
    #[serde(flatten)]
    pub period: NamedPeriod,
    /// Where the site is from, and what it leaves unsettled.
    pub site: SiteAge,
    /// What the groups are.
    pub by: By,
    /// The currency of the costs, as the prices file names it.
    pub currency: Option<String>,
    /// Prices that match no GPU model, and models without a price.
    pub warnings: Vec<String>,
    /// The hours of all groups together.
    pub total: UsageFigures,
    /// What to do, with the largest gain first.
    pub actions: Vec<ListedAction>,
    /// The groups that can free most today come first, and then those that held most.
    pub groups: Vec<UsageGroup>,
    /// By UTC day, each named by its date.
    pub days: Vec<UsageGroup>,
    /// The workloads that ran on less than they once had, by the hours that this saved.
    pub moves: Vec<CompletedMove>,
    /// The moves whose time was predicted and then measured.
    pub bounds_checked: usize,
    /// How many of those moves stayed within the bound.
    pub bounds_held: usize,
    /// The workloads whose requests a policy has changed, the withdrawn ones first.
    pub policy: Vec<UnderPolicy>,
    /// Runs whose length, share of a GPU or, within a period, date is not known, and which so count for nothing.
    pub runs_uncounted: usize,
}

/// What a policy has done to one workload.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct UnderPolicy {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The runs in the period that the policy moved.
    pub runs_applied: usize,
    /// The runs in the period that the policy sent to a trial.
    pub runs_tried: usize,
    /// The failure for which the policy stopped moving the workload. Null if there is none.
    pub withdrawn: Option<Withdrawal>,
}

/// The hours of one owner, team, day or other group.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Group)]
pub(crate) struct UsageGroup {
    /// The owner, team, workload, kind, GPU model, node or day.
    pub name: String,
    #[serde(flatten)]
    pub figures: UsageFigures,
}

/// A cost is null unless every GPU model in it has a price.
#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
#[schema(as = Figures)]
pub(crate) struct UsageFigures {
    /// Share of a GPU times hours.
    pub held_gpu_hours: f64,
    /// The part of that with no work, as far as it is known.
    pub idle_gpu_hours: Option<f64>,
    /// What the Actions would free. It overlaps idle.
    pub savable_gpu_hours: f64,
    /// What moves already made have freed.
    pub saved_gpu_hours: f64,
    /// How busy the GPUs were kept, from 0 to 1, over the hours that have a reading.
    pub activity: Option<f64>,
    /// The hours held, as a mean number of GPUs over the period.
    pub held_gpus: Option<f64>,
    /// The idle hours, as a mean number of GPUs.
    pub idle_gpus: Option<f64>,
    /// The savable hours, as a mean number of GPUs.
    pub savable_gpus: Option<f64>,
    /// The saved hours, as a mean number of GPUs.
    pub saved_gpus: Option<f64>,
    /// The price of the hours held.
    pub held_cost: Option<f64>,
    /// The price of the idle hours.
    pub idle_cost: Option<f64>,
    /// The price of the savable hours.
    pub savable_cost: Option<f64>,
    /// The price of the saved hours.
    pub saved_cost: Option<f64>,
    /// The part of what is savable that needs neither a recut nor a measurement.
    pub savable_today_gpu_hours: f64,
}
