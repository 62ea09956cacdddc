//! What the series of LLM servers mean, one engine to a file.

mod sglang;
mod vllm;

use itertools::Itertools;

use super::Series;
use crate::model::llm::LlmServer;

/// What a series counts or gauges.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) enum Meaning {
    /// Read by its engine's `configure`.
    Setup,
    CacheUse,
    Running,
    Waiting,
    Preemptions,
    Requests,
    Tokens,
    FirstTokenSeconds,
    FirstTokens,
    BetweenTokensSeconds,
    BetweenTokens,
    PrefixHits,
    PrefixQueries,
}

pub(crate) struct Dialect {
    pub prefix: &'static str,
    /// Where a server has two names for one meaning, the first that it has is read.
    names: &'static [(&'static str, Meaning)],
    /// Reads how a server is set up from its series.
    pub configure: fn(&mut LlmServer, &Scraped),
}

pub(crate) const DIALECTS: [Dialect; 2] = [vllm::DIALECT, sglang::DIALECT];

/// Some collectors write `_` for the `:` after the prefix.
pub(crate) fn series_names() -> Vec<String> {
    let names_of = |dialect: &'static Dialect| {
        dialect.names.iter().flat_map(move |(name, _)| {
            [':', '_'].map(|mark| format!("{}{mark}{name}", dialect.prefix))
        })
    };
    DIALECTS.iter().flat_map(names_of).collect()
}

/// The series of one server.
pub(crate) struct Scraped<'a> {
    pub dialect: &'static Dialect,
    series: &'a [&'a Series],
}

impl<'a> Scraped<'a> {
    pub fn new(series: &'a [&'a Series]) -> Option<Self> {
        let dialect = DIALECTS.iter().find(|dialect| {
            series
                .iter()
                .any(|series| series.name().starts_with(dialect.prefix))
        })?;
        Some(Self { dialect, series })
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &'a Series> {
        let after_prefix = self.dialect.prefix.len() + 1;
        self.series
            .iter()
            .copied()
            .filter(move |series| series.name().get(after_prefix..) == Some(name))
    }

    fn newest(&self, name: &str) -> Option<&'a Series> {
        self.named(name)
            .max_by_key(|series| (series.samples.last().map(|(at, _)| *at), &series.labels))
    }

    /// Its last value, if that is above 0.
    fn last(&self, name: &str) -> Option<f64> {
        Some(self.newest(name)?.samples.last()?.1).filter(|value| (1e-9..1e15).contains(value))
    }

    /// Servers in one pod have a port each, or at least a model each.
    pub fn servers(&self) -> usize {
        let count = |read: fn(&Series) -> Option<&str>| {
            let at_once = self
                .of(Meaning::CacheUse)
                .into_iter()
                .filter(|series| self.is_current(series));
            at_once.filter_map(read).unique().count()
        };
        count(|series| Some(series.label(&["instance"])?.rsplit_once(':')?.1))
            .max(count(|series| series.label(&["model_name"])))
    }

    /// False for the series of a server that another has since replaced.
    fn is_current(&self, series: &Series) -> bool {
        let first_of_latest = self
            .of(Meaning::CacheUse)
            .into_iter()
            .filter_map(|series| series.samples.first())
            .map(|(at, _)| *at)
            .max();
        series.samples.last().map(|(at, _)| *at) >= first_of_latest
    }

    pub fn of(&self, meaning: Meaning) -> Vec<&'a Series> {
        let names = self
            .dialect
            .names
            .iter()
            .filter(|(_, means)| *means == meaning);
        names
            .map(|(name, _)| self.named(name).collect::<Vec<_>>())
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }
}
