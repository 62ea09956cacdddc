//! Chooses what is shown, once everything is decided.

use arcstr::ArcStr;
use globset::GlobMatcher;
use itertools::Itertools;

use super::{Advisor, Analysis, Query};
use crate::{
    error::{Error, Result},
    formats::targets,
    hardware::Clues,
    history::Workload,
    model::{Period, run::MAX_TEXT},
    tuning::Advice,
    usage::DecidedWorkload,
};

/// Picks workloads by name or by glob. A name that looks like a glob still finds itself.
pub(crate) struct Selector<'a> {
    pattern: Option<&'a str>,
    glob: Option<GlobMatcher>,
}

impl<'a> Selector<'a> {
    pub fn new(pattern: Option<&'a str>) -> Self {
        let glob =
            pattern.filter(|text| text.len() <= MAX_TEXT && text.contains(['*', '?', '[', '{']));
        Self {
            pattern,
            glob: glob
                .and_then(|text| targets::glob(text).ok())
                .map(|glob| glob.compile_matcher()),
        }
    }

    /// Whether at most one name can match.
    pub fn is_one_name(&self) -> bool {
        self.pattern.is_some() && self.glob.is_none()
    }

    pub fn matches(&self, workload: &str) -> bool {
        self.pattern.is_none_or(|pattern| pattern == workload)
            || self
                .glob
                .as_ref()
                .is_some_and(|glob| glob.is_match(workload))
    }
}

fn no_match(pattern: &str) -> Error {
    let hint = if pattern.contains('/') {
        ""
    } else {
        "; most names begin with a user or a namespace, as in ann/sweep"
    };
    Error::NotFound(format!("no workload matches {pattern:?}{hint}"))
}

/// The workloads that match `pattern`. It is an error if there is a pattern, and none does.
pub(crate) fn matching(workloads: &[Workload], pattern: Option<&str>) -> Result<Vec<Workload>> {
    let selector = Selector::new(pattern);
    let found = workloads
        .iter()
        .filter(|workload| selector.matches(&workload.name))
        .cloned()
        .collect_vec();
    match pattern {
        Some(pattern) if found.is_empty() => Err(no_match(pattern)),
        _ => Ok(found),
    }
}

pub(crate) struct Filter<'a> {
    pub workloads: Selector<'a>,
    pub model: Option<ArcStr>,
    pub period: Period,
}

impl Filter<'_> {
    pub fn shows(&self, workload: &str, gpu: &str) -> bool {
        self.workloads.matches(workload) && self.model.as_ref().is_none_or(|model| model == gpu)
    }

    pub fn apply(&self, all: &[DecidedWorkload]) -> Vec<DecidedWorkload> {
        all.iter()
            .filter(|decided| self.shows(&decided.advice().workload, &decided.advice().gpu))
            .map(|decided| decided.within(self.period))
            .collect()
    }

    /// Fails if it would show none of `all`.
    pub fn check<'a>(&self, all: impl Iterator<Item = &'a Advice>) -> Result<()> {
        let named = all.filter(|advice| self.workloads.matches(&advice.workload));
        let models = named
            .map(|advice| advice.gpu.as_str())
            .sorted()
            .dedup()
            .collect_vec();
        match (self.workloads.pattern, &self.model) {
            (Some(pattern), _) if models.is_empty() => Err(no_match(pattern)),
            (_, Some(model)) if !models.is_empty() && !models.contains(&model.as_str()) => {
                Err(Error::NotFound(format!(
                    "no run is on {model}, only on {}",
                    models.join(", ")
                )))
            }
            _ => Ok(()),
        }
    }
}

impl Advisor {
    pub fn filter<'a>(&self, query: &'a Query) -> Result<Filter<'a>> {
        let model = query
            .gpu
            .as_deref()
            .map(|name| self.catalog.model(name, Clues::default()))
            .transpose();
        Ok(Filter {
            workloads: Selector::new(query.workload.as_deref()),
            model: model.map_err(Error::Usage)?,
            period: query.period,
        })
    }

    /// The accounts that a question is about, with the hours of its period.
    pub fn shown(&self, analysis: &Analysis, query: &Query) -> Result<Vec<DecidedWorkload>> {
        let all = &analysis.decided_workloads;
        let filter = self.filter(query)?;
        filter.check(all.iter().map(DecidedWorkload::advice))?;
        Ok(filter.apply(all))
    }
}
