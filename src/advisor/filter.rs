//! Chooses which workloads are shown, once everything is decided. A filter must not change any Action.

use arcstr::ArcStr;
use globset::GlobMatcher;
use itertools::Itertools;

use super::Query;
use crate::{
    error::{Error, Result},
    formats::targets,
    hardware::{Catalog, ModelClues},
    history::Workload,
    model::{Period, run::MAX_TEXT},
    usage::DecidedWorkload,
};

/// Picks workloads by name or by glob. With no pattern, it picks every workload.
pub(crate) struct WorkloadSelector<'a> {
    pattern: Option<&'a str>,
    /// None if the pattern can only be a name.
    glob: Option<GlobMatcher>,
}

impl<'a> WorkloadSelector<'a> {
    pub fn new(pattern: Option<&'a str>) -> Self {
        Self {
            pattern,
            glob: pattern.and_then(as_glob),
        }
    }

    /// Whether at most one name can match.
    pub fn is_one_name(&self) -> bool {
        self.pattern.is_some() && self.glob.is_none()
    }

    /// Whether a workload's name equals the pattern, or matches it as a glob. True if there is no pattern.
    pub fn matches(&self, workload: &str) -> bool {
        let Some(pattern) = self.pattern else {
            return true;
        };
        // A name that looks like a glob, such as `job[1]`, must still find itself.
        if pattern == workload {
            return true;
        }
        match &self.glob {
            Some(glob) => glob.is_match(workload),
            None => false,
        }
    }
}

/// `pattern` as a glob. None if it has no wildcard, is too long, or is not a valid glob.
fn as_glob(pattern: &str) -> Option<GlobMatcher> {
    if pattern.len() > MAX_TEXT || !pattern.contains(['*', '?', '[', '{']) {
        return None;
    }
    let glob = targets::glob(pattern).ok()?;
    Some(glob.compile_matcher())
}

/// The error for a pattern that matches no workload. A pattern without a `/` gets a hint at the likely cause.
fn no_match_error(pattern: &str) -> Error {
    let hint = if pattern.contains('/') {
        ""
    } else {
        "; most names begin with a user or a namespace, as in ann/sweep"
    };
    Error::NotFound(format!("no workload matches {pattern:?}{hint}"))
}

/// The workloads that match `pattern`, or all of them if there is no pattern. Fails if a pattern matches none.
pub(crate) fn matching(workloads: &[Workload], pattern: Option<&str>) -> Result<Vec<Workload>> {
    let selector = WorkloadSelector::new(pattern);
    let found = workloads
        .iter()
        .filter(|workload| selector.matches(&workload.name))
        .cloned()
        .collect_vec();
    if let Some(pattern) = pattern
        && found.is_empty()
    {
        return Err(no_match_error(pattern));
    }
    Ok(found)
}

/// The workloads, the GPU model and the period that a question is about.
pub(crate) struct WorkloadFilter<'a> {
    workloads: WorkloadSelector<'a>,
    /// The catalog's name for the model. None shows every model.
    model: Option<ArcStr>,
    period: Period,
}

impl<'a> WorkloadFilter<'a> {
    /// Takes the workload pattern, the GPU model and the period from `query`. A pattern or a model that is not given
    /// lets all through. Fails if the catalog cannot tell which GPU model the query means.
    pub fn new(catalog: &Catalog, query: &'a Query) -> Result<Self> {
        let model = match &query.gpu {
            Some(name) => Some(
                catalog
                    .model(name, ModelClues::default())
                    .map_err(Error::Usage)?,
            ),
            None => None,
        };
        Ok(Self {
            workloads: WorkloadSelector::new(query.workload.as_deref()),
            model,
            period: query.period,
        })
    }

    pub(super) fn shows_model(&self, model: &str) -> bool {
        match self.model.as_deref() {
            Some(only) => only == model,
            None => true,
        }
    }

    pub(super) fn shows(&self, workload: &str, model: &str) -> bool {
        self.workloads.matches(workload) && self.shows_model(model)
    }

    pub(super) fn shows_decided(&self, decided: &DecidedWorkload) -> bool {
        let advice = decided.advice();
        self.shows(&advice.workload, &advice.gpu)
    }

    /// The workloads that are shown, each with the hours of the filter's period.
    pub fn apply(&self, all: &[DecidedWorkload]) -> Vec<DecidedWorkload> {
        all.iter()
            .filter(|decided| self.shows_decided(decided))
            .map(|decided| decided.within(self.period))
            .collect()
    }

    /// Fails if the filter's workload pattern matches none of `all`, or if none of the matching workloads ran on the
    /// filter's GPU model. With no pattern, an empty `all` passes.
    pub(super) fn check_matches_any(&self, all: &[DecidedWorkload]) -> Result<()> {
        let models_run_on = all
            .iter()
            .map(DecidedWorkload::advice)
            .filter(|advice| self.workloads.matches(&advice.workload))
            .map(|advice| advice.gpu.as_str())
            .sorted()
            .dedup()
            .collect_vec();
        if models_run_on.is_empty() {
            return match self.workloads.pattern {
                Some(pattern) => Err(no_match_error(pattern)),
                None => Ok(()),
            };
        }
        if let Some(model) = self.model.as_deref()
            && !models_run_on.contains(&model)
        {
            let others = models_run_on.join(", ");
            return Err(Error::NotFound(format!(
                "no run is on {model}, only on {others}"
            )));
        }
        Ok(())
    }
}
