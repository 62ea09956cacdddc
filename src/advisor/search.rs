//! Finds the workloads and the jobs that a reader may mean by some text. It does not know how they are shown.

use std::{cmp::Reverse, sync::LazyLock};

use arcstr::ArcStr;
use foldhash::HashSet;
use regex::{Regex, bytes::RegexBuilder};

use super::{Analysis, job::latest_first};
use crate::{
    error::{Error, Result},
    model::Run,
    report::job::ShownJob,
    schedulers::names::{self, stable, without},
};

/// Many jobs may have one name. Only so many of the latest are given.
const MOST_JOBS: usize = 3;

/// What Slurm prints after a job's id for a step, or for several tasks: `1049.batch`, `9003_[1-4]`.
static PART_OF_A_JOB: LazyLock<Regex> =
    LazyLock::new(|| names::pattern(r"(\.(batch|extern|[0-9]+)|_\[.*\])$"));

/// What a search has found.
pub(crate) struct SearchResult {
    /// The names of the workloads.
    pub workloads: HashSet<ArcStr>,
    /// The latest jobs whose id or name is the whole text.
    pub jobs: Vec<ShownJob>,
    /// How many more such jobs there are.
    pub earlier_jobs: usize,
}

/// Counts runs, and keeps only the latest few, since half a history may be named `bash`.
#[derive(Default)]
struct LatestRuns {
    runs: Vec<Run>,
    count: usize,
}

impl LatestRuns {
    fn add(&mut self, run: Run) {
        self.count += 1;
        self.runs.push(run);
        self.runs.sort_by_key(|run| Reverse(run.start_or_oldest()));
        self.runs.truncate(MOST_JOBS);
    }
}

/// Finds the workloads whose name, or one of whose jobs' names, holds `text` in either case, and the jobs that have it
/// as their id or their name.
pub(crate) fn search(analysis: &Analysis, text: &str) -> Result<SearchResult> {
    let text = text.trim();
    let pattern = RegexBuilder::new(&regex::escape(text))
        .case_insensitive(true)
        .build()
        .map_err(|_| Error::Usage("the text is too long to search for".into()))?;
    // Some sources give only the workload's name, which is the job's without its date or counter.
    let workloads_own_part = format!("/{}", stable(text));

    let id = match without(text, &PART_OF_A_JOB) {
        Some(id) if id.starts_with(|first: char| first.is_ascii_digit()) => id,
        _ => text,
    };
    let may_be_an_array = id.bytes().all(|byte| byte.is_ascii_digit());

    let mut workloads = HashSet::default();
    let mut latest = LatestRuns::default();
    for workload in analysis.workloads.iter() {
        let count_before = latest.count;
        workload.runs_of_job(id).for_each(|run| latest.add(run));
        if may_be_an_array {
            workload
                .other_tasks_of_array(id)
                .for_each(|run| latest.add(run));
        }
        let has_that_id = latest.count > count_before;
        let is_named_so = workload.has_any_name(|name| pattern.is_match(name));
        if is_named_so && !has_that_id {
            workload.runs_named(text).for_each(|run| latest.add(run));
        }
        if is_named_so || has_that_id || workload.name.ends_with(&workloads_own_part) {
            workloads.insert(workload.name.clone());
        }
    }
    let earlier_jobs = latest.count - latest.runs.len();
    let attempts = latest_first(analysis, latest.runs.into_iter());
    Ok(SearchResult {
        workloads,
        jobs: attempts.map(|attempt| ShownJob::of(&attempt)).collect(),
        earlier_jobs,
    })
}
