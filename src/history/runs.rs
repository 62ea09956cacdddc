//! Collects many runs by name. They stay packed, and are unpacked one name at a time. This module merges no rows, and
//! knows nothing of workloads.

use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::{HashSet, fast::RandomState};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    NamedRuns,
    identity::{identity, job_identity},
    packed::PackedRuns,
};
use crate::model::Run;

/// The runs in one batch of an import. Unpacked, so many take a few MiB.
const PER_BATCH: usize = 10_000;

/// The runs of one source, while they are being collected.
#[derive(Default)]
pub(crate) struct Runs {
    by_name: IndexMap<ArcStr, NamedRuns, RandomState>,
    /// One for each run that belongs to a job. These show which names have rows to merge, without unpacking any.
    job_marks: Vec<JobMark>,
}

/// Notes that a job has a row under some name.
struct JobMark {
    /// Half of the job's identity, to save memory. Two jobs may have the same hash.
    hash: u64,
    /// An index into [`Runs::by_name`].
    name_index: usize,
}

impl Runs {
    pub fn push(&mut self, run: &Run) {
        let name_index = self.index_of_name(&run.workload);
        self.by_name[name_index].push(run);
        if let Some(identity) = job_identity(run) {
            self.job_marks.push(JobMark {
                hash: identity as u64,
                name_index,
            });
        }
    }

    /// Adds the name if it is new.
    fn index_of_name(&mut self, name: &ArcStr) -> usize {
        if let Some(index) = self.by_name.get_index_of(name) {
            return index;
        }
        self.by_name
            .insert(name.clone(), NamedRuns::new(name.clone()));
        self.by_name.len() - 1
    }

    pub fn count(&self) -> usize {
        self.by_name.values().map(NamedRuns::count).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Run> {
        self.by_name.values().flat_map(NamedRuns::runs)
    }

    #[cfg(test)]
    pub fn into_vec(self) -> Vec<Run> {
        self.iter().collect()
    }

    /// Each name's runs, ordered by name. From here on the runs never change.
    pub fn by_name(self) -> Vec<Arc<NamedRuns>> {
        let mut all = Vec::with_capacity(self.by_name.len());
        for mut runs in self.by_name.into_values() {
            runs.shrink_to_fit();
            all.push(Arc::new(runs));
        }
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// The runs in batches of a few thousand. Each batch has a range of identities, so rows of one run stay together.
    pub fn into_batches(self) -> impl Iterator<Item = Vec<Run>> {
        let count = self.count().div_ceil(PER_BATCH);
        let mut batches = (0..count).map(|_| PackedRuns::default()).collect_vec();
        for runs in self.by_name.into_values() {
            for run in runs.runs() {
                // Identities are hashes, so their top bits spread the runs evenly.
                let index = ((identity(&run) >> 64) * count as u128) >> 64;
                batches[index as usize].push(&run);
            }
        }
        batches.into_iter().map(|batch| batch.runs().collect())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &ArcStr> {
        self.by_name.keys()
    }

    /// A hash of the job of each run that has one. Two jobs may have the same hash.
    pub(super) fn job_hashes(&self) -> impl Iterator<Item = u64> {
        self.job_marks.iter().map(|mark| mark.hash)
    }

    /// The name of each run whose job has one of `hashes`.
    pub(super) fn names_of_jobs(&self, hashes: &HashSet<u64>) -> impl Iterator<Item = &ArcStr> {
        self.job_marks
            .iter()
            .filter(|mark| hashes.contains(&mark.hash))
            .map(|mark| &self.by_name[mark.name_index].name)
    }

    /// Removes and returns the runs of the wanted names. The other names then move, so [`Self::job_hashes`] is emptied.
    pub(super) fn take_out(&mut self, is_wanted: impl Fn(&ArcStr) -> bool) -> Vec<Run> {
        self.job_marks = Vec::new();
        let mut taken = Vec::new();
        self.by_name.retain(|name, runs| {
            let is_taken = is_wanted(name);
            if is_taken {
                taken.extend(runs.runs());
            }
            !is_taken
        });
        taken
    }
}

impl Extend<Run> for Runs {
    fn extend<I: IntoIterator<Item = Run>>(&mut self, runs: I) {
        for run in runs {
            self.push(&run);
        }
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
        for batch in &batches {
            let mut copies = batch.iter().map(identity).counts().into_values();
            assert_eq!(copies.all_equal_value().ok(), Some(3));
        }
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
    fn a_job_id_is_found_in_any_run_and_in_no_other_column() {
        let job = |id: &str| Run {
            job_id: Some(id.into()),
            owner: Some("ann".into()),
            ..dated("lab/fit", 1)
        };
        let runs = [job("17"), job("17"), dated("lab/fit", 2), job("lab/pod-x")];
        let named = &Runs::from_iter(runs).by_name()[0];
        let found = ["17", "pod-x", "ann", "fit", "18"].map(|id| named.has_job_id_ending_in(id));
        assert_eq!(found, [true, true, false, false, false]);
    }

    #[test]
    fn a_run_keeps_what_it_does_not_share_with_the_first() {
        let first = Run {
            owner: Some("ann".into()),
            outcome: crate::Outcome::Oom,
            ..dated("a", 1)
        };
        let runs = vec![
            first.clone(),
            dated("a", 2),
            Run {
                owner: Some("bob".into()),
                gpu_count: Some(2),
                ..first
            },
        ];
        assert_eq!(Runs::from_iter(runs.clone()).into_vec(), runs);
    }
}
