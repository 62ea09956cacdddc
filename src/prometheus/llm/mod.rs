//! What the series of LLM servers mean, one engine to a file. It must not know which job a server runs in.

mod sglang;
mod vllm;

use itertools::Itertools;

use super::Series;
use crate::model::llm::LlmServer;

/// What a series of an LLM server counts or gauges. The recorder stores these names.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) enum LlmMetric {
    /// A series that only its engine's `read_setup` reads.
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

/// One engine's names for its metrics.
struct EngineMetrics {
    prefix: &'static str,
    /// Without the prefix. Where an engine has had two names for one metric, the first that a server has is read.
    names: &'static [(&'static str, LlmMetric)],
    /// Reads how a server is set up from its series.
    read_setup: fn(&mut LlmServer, &LlmSeries),
}

const ENGINES: [EngineMetrics; 2] = [vllm::METRICS, sglang::METRICS];

/// Returns the names of all engines' metrics. Some collectors write `_` for the `:` after the prefix.
pub(crate) fn series_names() -> Vec<String> {
    let mut all = Vec::new();
    for EngineMetrics { prefix, names, .. } in ENGINES {
        for (name, _) in names {
            all.push(format!("{prefix}:{name}"));
            all.push(format!("{prefix}_{name}"));
        }
    }
    all
}

/// Whether a size or a part in a server's setup can be true. An engine gives 0 for one that it does not know.
fn is_possible_setting(value: f64) -> bool {
    (1e-9..1e15).contains(&value)
}

/// The series of the LLM server in one job.
pub(crate) struct LlmSeries<'a> {
    engine: &'static EngineMetrics,
    all: &'a [&'a Series],
}

impl<'a> LlmSeries<'a> {
    /// Returns None if no series is of a known engine.
    pub fn new(all: &'a [&'a Series]) -> Option<Self> {
        let engine = ENGINES.iter().find(|engine| {
            all.iter()
                .any(|series| series.name().starts_with(engine.prefix))
        })?;
        Some(Self { engine, all })
    }

    /// Updates `server` with what the series say of how it is set up.
    pub fn read_setup(&self, server: &mut LlmServer) {
        (self.engine.read_setup)(server, self);
    }

    /// Returns the series of one metric, under the first of its names that the server has.
    pub fn of(&self, wanted: LlmMetric) -> Vec<&'a Series> {
        self.engine
            .names
            .iter()
            .filter(|(_, metric)| *metric == wanted)
            .map(|(name, _)| self.named(name).collect_vec())
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    /// Counts the servers that run at once. Servers in one pod have a port each, or at least a model each.
    pub fn server_count(&self) -> usize {
        let current = self.of_current_servers();
        let ports = current.iter().filter_map(|series| {
            let (_, port) = series.label(&["instance"])?.rsplit_once(':')?;
            Some(port)
        });
        let models = current
            .iter()
            .filter_map(|series| series.label(&["model_name"]));
        ports.unique().count().max(models.unique().count())
    }

    /// Returns the series of the cache's use, without those that ended before the newest one began: their servers have
    /// been replaced.
    fn of_current_servers(&self) -> Vec<&'a Series> {
        let mut all = self.of(LlmMetric::CacheUse);
        if let Some(newest_start) = all.iter().filter_map(|series| series.first_time()).max() {
            all.retain(|series| series.last_time().is_some_and(|end| end >= newest_start));
        }
        all
    }

    /// `name` is without the engine's prefix.
    fn named(&self, name: &str) -> impl Iterator<Item = &'a Series> {
        let after_prefix = self.engine.prefix.len() + 1;
        self.all
            .iter()
            .copied()
            .filter(move |series| series.name().get(after_prefix..) == Some(name))
    }

    /// Returns the series of this name that has the latest sample. Labels break a tie, and an empty series is oldest.
    fn newest(&self, name: &str) -> Option<&'a Series> {
        self.named(name)
            .max_by_key(|series| (series.last_time().unwrap_or(i64::MIN), &series.labels))
    }

    /// Returns the latest value of a metric of the setup, or None if there is none that can be true.
    fn setting(&self, name: &str) -> Option<f64> {
        let &(_, value) = self.newest(name)?.samples.last()?;
        is_possible_setting(value).then_some(value)
    }
}
