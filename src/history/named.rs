//! All the runs that have one name, and what is known of them without unpacking them. This module does not know which
//! workload the name belongs to.

use std::sync::OnceLock;

use arcstr::ArcStr;

use super::{
    grouping::{SiblingName, skeleton},
    packed::PackedRuns,
};
use crate::{
    model::site::GresTypeSeen,
    model::{Period, Run, power::HighestDraws},
};

/// The runs that are stored under one name, packed, with their totals.
pub(crate) struct NamedRuns {
    pub name: ArcStr,
    packed: PackedRuns,
    pub on_profiles: Vec<ProfileSummary>,
    /// From the first start to the last end of the dated runs.
    pub lasted: Period,
    /// Whether any run's end is unknown, as it is for a run with no start.
    pub has_undated: bool,
    /// Whether any run's name may hold a generated part.
    pub(super) may_be_generated: bool,
    /// Grouping asks for these two after every write, and they are slow to work out.
    skeleton: OnceLock<ArcStr>,
    sibling: OnceLock<Box<SiblingName>>,
}

/// The totals of one name's runs on one profile of one GPU model.
pub(crate) struct ProfileSummary {
    pub gpu: ArcStr,
    pub profile: ArcStr,
    pub runs: usize,
    /// False if each run only records a pod that was stuck, and names no real GPU model.
    pub has_model: bool,
    /// None if no run has a date.
    pub last_started_at: Option<i64>,
    /// The type of the latest run that names its GRES type. None if no run does.
    pub latest_type: Option<GresTypeSeen>,
    pub highest_draws: HighestDraws,
}

impl ProfileSummary {
    fn new(run: &Run) -> Self {
        Self {
            gpu: run.gpu.clone(),
            profile: run.profile.clone(),
            runs: 0,
            has_model: false,
            last_started_at: None,
            latest_type: None,
            highest_draws: HighestDraws::default(),
        }
    }

    fn add(&mut self, run: &Run) {
        self.runs += 1;
        self.has_model |= !run.is_stuck_without_mark();
        if let Some(start) = run.started_at
            && self.last_started_at.is_none_or(|last| start > last)
        {
            self.last_started_at = Some(start);
        }
        self.highest_draws.add_run(run);
        if let Some(gres_type) = &run.gres_type {
            self.note_gres_type(gres_type, run.started_at.unwrap_or(0));
        }
    }

    /// Keeps the greater of this type and the latest so far. Most runs repeat the type, which is then not copied.
    fn note_gres_type(&mut self, gres_type: &ArcStr, started_at: i64) {
        if let Some(latest) = &mut self.latest_type
            && latest.gres_type == *gres_type
        {
            latest.started_at = started_at.max(latest.started_at);
            return;
        }
        let seen = GresTypeSeen {
            started_at,
            gres_type: gres_type.clone(),
        };
        if self
            .latest_type
            .as_ref()
            .is_none_or(|latest| seen > *latest)
        {
            self.latest_type = Some(seen);
        }
    }
}

impl NamedRuns {
    pub(super) fn new(name: ArcStr) -> Self {
        Self {
            name,
            packed: PackedRuns::default(),
            on_profiles: Vec::with_capacity(1),
            lasted: Period::default(),
            has_undated: false,
            may_be_generated: false,
            skeleton: OnceLock::new(),
            sibling: OnceLock::new(),
        }
    }

    /// Only [`super::Runs`] adds runs, and only before it hands them out.
    pub(super) fn push(&mut self, run: &Run) {
        self.packed.push(run);
        self.summary_for(run).add(run);
        self.lasted = self.lasted.joined(Period {
            since: run.started_at,
            until: run.ended_at().or(run.started_at),
        });
        self.has_undated |= run.ended_at().is_none();
        self.may_be_generated |= run.name_from.is_some();
    }

    /// The summary of the run's GPU model and profile, which is added if this is the first such run.
    fn summary_for(&mut self, run: &Run) -> &mut ProfileSummary {
        let known = self
            .on_profiles
            .iter()
            .position(|summary| summary.gpu == run.gpu && summary.profile == run.profile);
        let index = match known {
            Some(index) => index,
            None => {
                self.on_profiles.push(ProfileSummary::new(run));
                self.on_profiles.len() - 1
            }
        };
        &mut self.on_profiles[index]
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.packed.shrink_to_fit();
    }

    pub fn count(&self) -> usize {
        self.on_profiles.iter().map(|summary| summary.runs).sum()
    }

    /// Unpacks the runs, in the order in which they came.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.packed.runs()
    }

    /// Whether any run's job id, or its alias, ends in `text`. Asking is far quicker than unpacking the runs.
    pub fn has_job_id_ending_in(&self, text: &str) -> bool {
        self.packed
            .has_text(["job_id", "job_alias"], |id| id.ends_with(text.as_bytes()))
    }

    /// Whether any run's alias begins with `text`. Asking is far quicker than unpacking the runs.
    pub fn has_alias_starting_with(&self, text: &str) -> bool {
        self.packed
            .has_text(["job_alias"], |alias| alias.starts_with(text.as_bytes()))
    }

    /// Whether any run's given name passes. Asking is far quicker than unpacking the runs.
    pub fn has_given_name(&self, passes: impl Fn(&[u8]) -> bool) -> bool {
        self.packed.has_text(["given_name"], passes)
    }

    /// Whether any run is a pod whose `namespace/name` passes. Asking is far quicker than unpacking the runs.
    pub fn has_pod(&self, passes: impl Fn(&[u8]) -> bool) -> bool {
        self.packed
            .has_text(["job_id"], |id| id.contains(&b'/') && passes(id))
    }

    /// The name without any part that may have been generated.
    pub(super) fn skeleton(&self) -> &ArcStr {
        self.skeleton.get_or_init(|| {
            let skeleton = skeleton(&self.name);
            if skeleton == self.name.as_str() {
                // Most names are their own skeleton, and share its memory.
                self.name.clone()
            } else {
                skeleton.into()
            }
        })
    }

    /// What grouping needs to compare this name with the others of its skeleton.
    pub(super) fn as_sibling(&self) -> &SiblingName {
        self.sibling.get_or_init(|| {
            let runs: Vec<Run> = self.runs().collect();
            Box::new(SiblingName::of(self.name.clone(), &runs))
        })
    }
}
