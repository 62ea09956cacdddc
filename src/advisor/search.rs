//! Finds the workloads and the jobs that a reader may mean by some text. It does not know how they are shown.

use arcstr::ArcStr;
use foldhash::HashSet;
use regex::bytes::RegexBuilder;

use super::{Analysis, job::latest_first};
use crate::{
    error::{Error, Result},
    report::job::ShownJob,
    schedulers::names::stable,
};

/// Many jobs may have one name. Only so many of the latest are given.
const MOST_JOBS: usize = 3;

/// What a search has found.
pub(crate) struct SearchResult {
    /// The names of the workloads.
    pub workloads: HashSet<ArcStr>,
    /// The latest jobs whose id or name is the whole text.
    pub jobs: Vec<ShownJob>,
    /// How many more such jobs there are.
    pub earlier_jobs: usize,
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

    let mut workloads = HashSet::default();
    let mut runs = Vec::new();
    for workload in analysis.workloads.iter() {
        let mut own_runs = Vec::from_iter(workload.runs_of_job(text));
        let is_named_so = workload.has_any_name(|name| pattern.is_match(name));
        if is_named_so && own_runs.is_empty() {
            own_runs = workload.runs_named(text);
        }
        if is_named_so || !own_runs.is_empty() || workload.name.ends_with(&workloads_own_part) {
            workloads.insert(workload.name.clone());
        }
        runs.append(&mut own_runs);
    }
    let earlier_jobs = runs.len().saturating_sub(MOST_JOBS);
    let latest = latest_first(analysis, runs.into_iter()).take(MOST_JOBS);
    Ok(SearchResult {
        workloads,
        jobs: latest.map(|attempt| ShownJob::of(&attempt)).collect(),
        earlier_jobs,
    })
}
