//! All the runs that have one name, and what is known of them without unpacking them.

use std::sync::OnceLock;

use arcstr::ArcStr;

use super::{
    grouping::{Member, skeleton},
    packed::Packed,
};
use crate::model::{Period, Run, power::busy_draw};

pub(crate) struct NamedRuns {
    pub name: ArcStr,
    packed: Packed,
    pub on_profiles: Vec<OnProfile>,
    /// From the first start to the last end of the dated runs.
    pub lasted: Period,
    pub has_undated: bool,
    /// Whether any run's name may hold a generated part.
    pub(super) may_be_generated: bool,
    /// Grouping asks for these after every write, and they are slow to work out.
    skeleton: OnceLock<ArcStr>,
    member: OnceLock<Box<Member>>,
}

/// One name's runs on one profile of one GPU model.
pub(crate) struct OnProfile {
    pub gpu: ArcStr,
    pub profile: ArcStr,
    pub runs: usize,
    pub last_started_at: Option<i64>,
    /// The start of the latest run that names its GRES type, and that type. An undated run starts at 0.
    pub latest_type: Option<(i64, ArcStr)>,
    pub highest_draw_w: Option<f64>,
}

impl OnProfile {
    fn new(run: &Run) -> Self {
        Self {
            gpu: run.gpu.clone(),
            profile: run.profile.clone(),
            runs: 0,
            last_started_at: None,
            latest_type: None,
            highest_draw_w: None,
        }
    }

    fn add(&mut self, run: &Run) {
        self.runs += 1;
        self.last_started_at = self.last_started_at.max(run.started_at);
        self.highest_draw_w = self
            .highest_draw_w
            .into_iter()
            .chain(busy_draw(run))
            .reduce(f64::max);
        if let Some(gres_type) = &run.gres_type {
            let started_at = run.started_at.unwrap_or(0);
            match &mut self.latest_type {
                Some((latest, known)) if known == gres_type => *latest = started_at.max(*latest),
                Some((latest, known)) if (*latest, &*known) > (started_at, gres_type) => {}
                _ => self.latest_type = Some((started_at, gres_type.clone())),
            }
        }
    }
}

impl NamedRuns {
    pub(super) fn new(name: ArcStr) -> Self {
        Self {
            name,
            packed: Packed::default(),
            on_profiles: Vec::with_capacity(1),
            lasted: Period::default(),
            has_undated: false,
            may_be_generated: false,
            skeleton: OnceLock::new(),
            member: OnceLock::new(),
        }
    }

    /// Only [`super::Runs`] adds runs, and only before it hands them out.
    pub(super) fn push(&mut self, run: &Run) {
        self.packed.push(run);
        let known = self
            .on_profiles
            .iter()
            .position(|on| on.gpu == run.gpu && on.profile == run.profile);
        let place = known.unwrap_or_else(|| {
            self.on_profiles.push(OnProfile::new(run));
            self.on_profiles.len() - 1
        });
        self.on_profiles[place].add(run);
        self.lasted = self.lasted.joined(Period {
            since: run.started_at,
            until: run.ended_at().or(run.started_at),
        });
        self.has_undated |= run.ended_at().is_none();
        self.may_be_generated |= run.name_from.is_some();
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.packed.shrink_to_fit();
    }

    pub fn count(&self) -> usize {
        self.on_profiles.iter().map(|on| on.runs).sum()
    }

    /// In the order in which they came.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.packed.runs()
    }

    /// This is far quicker than a look at the runs.
    pub fn has_job_id_ending_in(&self, text: &str) -> bool {
        self.packed.has_job_id_ending_in(text)
    }

    pub(super) fn skeleton(&self) -> &ArcStr {
        self.skeleton.get_or_init(|| match skeleton(&self.name) {
            same if same == self.name.as_str() => self.name.clone(),
            shorter => shorter.into(),
        })
    }

    pub(super) fn member(&self) -> &Member {
        self.member.get_or_init(|| {
            Box::new(Member::of(
                self.name.clone(),
                &self.runs().collect::<Vec<_>>(),
            ))
        })
    }
}
