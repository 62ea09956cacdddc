//! Many runs, by workload and GPU model. They stay packed, and are unpacked one workload at a time.

use std::hash::{Hash, Hasher};

use arcstr::ArcStr;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap};
use itertools::Itertools;

use super::{
    merge::{identity, job_identity},
    packed::Packed,
};
use crate::model::{
    Period, Run,
    period::is_ahead,
    power::HighestDraws,
    site::{TypesSeen, note_type},
};

/// Unpacked, these take a few MiB.
const PER_BATCH: usize = 10_000;

#[derive(Default)]
pub(crate) struct Runs {
    packed: Packed,
    groups: IndexMap<(ArcStr, ArcStr), Members, RandomState>,
    pub types: TypesSeen,
    pub highest_draws: HighestDraws,
}

/// What is known of a group's runs without unpacking them.
#[derive(Default)]
struct Members {
    places: Vec<usize>,
    /// The identities of those that have a job id.
    jobs: Vec<u128>,
    /// From their first moment to their last.
    span: Period,
    last_started_at: Option<i64>,
    may_be_renamed: bool,
}

/// One workload's runs on one GPU model.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    pub workload: &'a ArcStr,
    pub gpu: &'a ArcStr,
    members: &'a Members,
    packed: &'a Packed,
}

impl Runs {
    pub fn push(&mut self, run: &Run) {
        let members = match self.groups.get_index_of(&NamesOf(run)) {
            Some(known) => &mut self.groups[known],
            None => self
                .groups
                .entry((run.workload.clone(), run.gpu.clone()))
                .or_default(),
        };
        note_type(&mut self.types, run);
        self.highest_draws.note(run);
        members.may_be_renamed |= run.may_be_renamed();
        members.places.push(self.packed.push(run));
        if run.started_at.is_some() {
            members.jobs.extend(job_identity(run));
            members.span = members.span.joined(Period::of(run));
            members.last_started_at = members.last_started_at.max(run.started_at);
        }
    }

    pub fn count(&self) -> usize {
        self.groups
            .values()
            .map(|members| members.places.len())
            .sum()
    }

    /// In the order of their first runs.
    pub fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        self.groups.iter().map(|((workload, gpu), members)| Group {
            workload,
            gpu,
            members,
            packed: &self.packed,
        })
    }

    /// Ordered by workload, and then by GPU model.
    pub fn by_name(&self) -> Vec<Group<'_>> {
        self.groups()
            .sorted_unstable_by_key(|group| (group.workload, group.gpu))
            .collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = Run> {
        self.groups().flat_map(Group::unpacked)
    }

    pub fn into_vec(self) -> Vec<Run> {
        self.iter().collect()
    }

    /// A few thousand at a time, in the order of their identities. Those of one identity stay together.
    pub fn into_batches(self) -> impl Iterator<Item = Vec<Run>> {
        let mut rest = Vec::new();
        for (number, group) in self.groups().enumerate() {
            for places in group.members.places.chunks(PER_BATCH) {
                let keys = group
                    .unpacked_from(places)
                    .into_iter()
                    .map(|run| (identity(&run) >> 96) as u32);
                rest.extend(
                    keys.zip(places)
                        .map(|(key, place)| (key, number as u32, *place)),
                );
            }
        }
        rest.sort_unstable_by(|a, b| b.cmp(a));
        let names = self.groups.into_keys().collect_vec();
        std::iter::from_fn(move || {
            let last_key = rest.get(rest.len().saturating_sub(PER_BATCH))?.0;
            let batch = rest.split_off(rest.partition_point(|(key, ..)| *key > last_key));
            let named = batch
                .iter()
                .map(|(_, group, _)| names[*group as usize].clone());
            let mut runs = named
                .map(|(workload, gpu)| Run {
                    workload,
                    gpu,
                    ..Run::default()
                })
                .collect_vec();
            self.packed.fill(
                &mut runs,
                &batch.iter().map(|(.., place)| *place).collect_vec(),
            );
            Some(runs)
        })
    }

    /// From the first to the last moment of the runs that are not dated ahead.
    pub fn span(&self, now: i64) -> Period {
        self.groups()
            .map(|group| group.span(now))
            .fold(Period::default(), Period::joined)
    }

    /// Removes the groups of which `test` holds, and returns their runs.
    pub(super) fn take_out(&mut self, test: impl Fn(Group) -> bool) -> Vec<Run> {
        let mut taken = Vec::new();
        self.groups.retain(|(workload, gpu), members| {
            let group = Group {
                workload,
                gpu,
                members,
                packed: &self.packed,
            };
            let is_taken = test(group);
            if is_taken {
                taken.append(&mut group.unpacked());
            }
            !is_taken
        });
        taken
    }
}

impl<'a> Group<'a> {
    /// In the order in which they came.
    pub fn unpacked(self) -> Vec<Run> {
        self.unpacked_from(&self.members.places)
    }

    fn unpacked_from(self, places: &[usize]) -> Vec<Run> {
        // A copy of its own, or every thread would write to the one count of its references.
        let gpu = ArcStr::from(self.gpu.as_str());
        let named = |_| Run {
            workload: self.workload.clone(),
            gpu: gpu.clone(),
            ..Run::default()
        };
        let mut runs = places.iter().map(named).collect_vec();
        self.packed.fill(&mut runs, places);
        runs
    }

    /// From the first to the last moment of the runs that are not dated ahead.
    pub fn span(self, now: i64) -> Period {
        if is_ahead(self.members.last_started_at, now) {
            Period::around(&self.unpacked(), now)
        } else {
            self.members.span
        }
    }

    pub(super) fn may_be_renamed(self) -> bool {
        self.members.may_be_renamed
    }

    pub(super) fn jobs(self) -> &'a [u128] {
        &self.members.jobs
    }
}

/// Finds a run's group without a copy of its names.
struct NamesOf<'a>(&'a Run);

impl Hash for NamesOf<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.0.workload, &self.0.gpu).hash(state);
    }
}

impl Equivalent<(ArcStr, ArcStr)> for NamesOf<'_> {
    fn equivalent(&self, (workload, gpu): &(ArcStr, ArcStr)) -> bool {
        self.0.workload == *workload && self.0.gpu == *gpu
    }
}

impl Extend<Run> for Runs {
    fn extend<I: IntoIterator<Item = Run>>(&mut self, runs: I) {
        runs.into_iter().for_each(|run| self.push(&run));
    }
}

impl FromIterator<Run> for Runs {
    fn from_iter<I: IntoIterator<Item = Run>>(runs: I) -> Self {
        let mut all = Self::default();
        all.extend(runs);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::run::{COLUMNS, ColumnKind, Value, ValueType};

    fn dated(workload: &str, started_at: i64) -> Run {
        Run {
            workload: workload.into(),
            started_at: Some(started_at),
            duration_s: 60.0.into(),
            ..Run::default()
        }
    }

    #[test]
    fn every_column_comes_back_alone_and_among_all_others() {
        let value = |kind: ColumnKind| match (kind, kind.value_type()) {
            (ColumnKind::Outcome, _) => Value::Text("oom".into()),
            (ColumnKind::Kind, _) => Value::Text("session".into()),
            (ColumnKind::Sharing, _) => Value::Text("mps".into()),
            (_, ValueType::Text) => Value::Text("é".into()),
            (_, ValueType::Number) => Value::Number(0.0),
            (_, ValueType::Integer) => Value::Integer(0),
        };
        let mut full = Run::default();
        for column in COLUMNS {
            let mut alone = Run::default();
            (column.set)(&mut alone, value(column.kind));
            (column.set)(&mut full, value(column.kind));
            assert_ne!(alone, Run::default(), "{}", column.name);
            for run in [&alone, &full] {
                let twice = vec![run.clone(); 2];
                assert_eq!(
                    Runs::from_iter(twice.clone()).into_vec(),
                    twice,
                    "{}",
                    column.name
                );
            }
        }
    }

    #[test]
    fn batches_hold_every_run_once_and_keep_equal_runs_together() {
        let different = (0..PER_BATCH as i64)
            .map(|at| dated(["a", "b"][at as usize % 2], at))
            .collect_vec();
        let batches = Runs::from_iter(different.iter().cycle().take(3 * PER_BATCH).cloned())
            .into_batches()
            .collect_vec();
        assert_eq!(batches.len(), 3);
        assert!(batches.iter().all(|batch| {
            batch
                .iter()
                .map(identity)
                .counts()
                .values()
                .all(|count| *count == 3)
        }));
        assert_eq!(
            batches
                .concat()
                .into_iter()
                .sorted_by_key(|run| run.started_at)
                .dedup()
                .collect_vec(),
            different
        );
    }

    #[test]
    fn a_run_dated_ahead_does_not_stretch_the_span() {
        let runs = Runs::from_iter([dated("a", 5_000), dated("b", 1_000), dated("b", 9_000_000)]);
        assert_eq!(
            runs.span(100_000),
            Period {
                since: Some(1_000),
                until: Some(65_000)
            }
        );
        assert_eq!(
            runs.span(9_000_000),
            Period {
                since: Some(1_000),
                until: Some(9_060_000)
            }
        );
    }
}
