//! What one workload's runs say of it, for comparing it with its siblings.

use arcstr::ArcStr;
use itertools::Itertools;

use crate::model::{Kind, Outcome, Run, run::BY_EVIDENCE};

/// Runs are alike if their memory, their activity and, failing both, their length are within these factors. They are
/// judgements.
const MEMORY_FACTOR: f64 = 1.5;
const ACTIVITY_FACTOR: f64 = 2.0;
const LENGTH_FACTOR: f64 = 3.0;
/// Below these, all readings count as equal.
const LITTLE_MIB: f64 = 1024.0;
const LITTLE_ACTIVITY: f64 = 0.05;
const LITTLE_S: f64 = 60.0;
/// A job that is still running may spend this long on loading its data.
const WARM_UP_S: f64 = 600.0;

pub(crate) struct Member {
    pub name: ArcStr,
    /// What its name was taken from. None if it may not be renamed.
    pub(super) name_from: Option<String>,
    /// The names that have joined it, if it is already a family.
    pub(super) former_names: Vec<String>,
    pub(super) kind: Option<Kind>,
    /// Its first and its last start.
    pub(super) starts: (i64, i64),
    pub(super) jobs: usize,
    /// Those of a typical run that worked.
    behaviour: Option<Behaviour>,
}

struct Behaviour {
    devices: u32,
    profile: ArcStr,
    memory_mib: Option<f64>,
    activity: Option<f64>,
    length_s: Option<f64>,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied()
}

/// None if either is not known.
fn near(a: Option<f64>, b: Option<f64>, little: f64, factor: f64) -> Option<bool> {
    Some(a?.max(b?).max(little) <= factor * a?.min(b?).max(little))
}

impl Behaviour {
    fn of(runs: &[Run]) -> Option<Self> {
        let tells = |run: &&Run| {
            run.outcome.did_work()
                && (run.outcome != Outcome::Running || run.duration_s.get() >= Some(WARM_UP_S))
        };
        let latest = runs
            .iter()
            .filter(tells)
            .max_by_key(|run| (run.started_at, &run.job_id))?;
        let alike = runs
            .iter()
            .filter(tells)
            .filter(|run| run.profile == latest.profile);
        Some(Self {
            devices: latest.devices(),
            profile: latest.profile.clone(),
            memory_mib: median(alike.clone().filter_map(|run| run.memory_used_mib.get())),
            activity: median(alike.clone().filter_map(Run::mean_activity)),
            length_s: median(
                alike
                    .filter(|run| run.outcome != Outcome::Running)
                    .filter_map(|run| run.duration_s.get()),
            ),
        })
    }

    fn is_like(&self, other: &Self) -> bool {
        let on_one_size = self.profile == other.profile;
        let memory = near(self.memory_mib, other.memory_mib, LITTLE_MIB, MEMORY_FACTOR);
        let activity = near(
            self.activity,
            other.activity,
            LITTLE_ACTIVITY,
            ACTIVITY_FACTOR,
        )
        .filter(|_| on_one_size);
        let by_length = || near(self.length_s, other.length_s, LITTLE_S, LENGTH_FACTOR);
        self.devices == other.devices
            && memory.into_iter().chain(activity).min().or_else(by_length) == Some(true)
    }
}

impl Member {
    /// `runs` have one name. None if there are none.
    pub fn of(runs: &[Run]) -> Option<Self> {
        let name_from = runs
            .iter()
            .map(|run| run.name_from.as_deref()?.split(BY_EVIDENCE).next());
        let kind = runs.iter().map(|run| run.kind).max()?;
        // A session is one person's, whatever its name.
        let may_be_renamed = !matches!(kind, Some(Kind::Session | Kind::System));
        Some(Self {
            name: runs[0].workload.clone(),
            name_from: name_from
                .min()?
                .filter(|_| may_be_renamed)
                .map(String::from),
            former_names: runs
                .iter()
                .filter_map(Run::former_name)
                .unique()
                .map(String::from)
                .collect(),
            kind,
            starts: runs
                .iter()
                .filter_map(|run| run.started_at)
                .minmax()
                .into_option()
                .unwrap_or_default(),
            jobs: runs
                .iter()
                .map(|run| run.parent_id.as_ref().or(run.job_id.as_ref()))
                .unique()
                .count(),
            behaviour: Behaviour::of(runs),
        })
    }

    pub(super) fn is_family(&self) -> bool {
        !self.former_names.is_empty()
    }

    /// The stages of a pipeline are numbered too, and often differ in nothing but their length.
    pub(super) fn is_as_long_as(&self, other: &Self) -> bool {
        let length = |member: &Self| member.behaviour.as_ref()?.length_s;
        near(length(self), length(other), LITTLE_S, LENGTH_FACTOR) != Some(false)
    }

    pub(super) fn has_worked(&self) -> bool {
        self.behaviour.is_some()
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.behaviour
            .as_ref()
            .zip(other.behaviour.as_ref())
            .is_some_and(|(ours, theirs)| ours.is_like(theirs))
    }
}
