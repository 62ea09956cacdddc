//! The targets file: what each of many workloads must achieve.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    document::{self, Scalar},
    model_config, units,
};
use crate::{
    error::Result,
    model::{Kind, Target, policy::Mode, target::LlmTarget},
};

/// A pattern for workload names, in which `*` also matches `/`.
pub(crate) fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).backslash_escape(false).build()
}

/// The entries of a targets file. The first that matches a workload applies.
#[derive(Debug, Clone, Default)]
pub(crate) struct TargetRules {
    patterns: GlobSet,
    rules: Vec<(Entry, Target)>,
}

/// Text for the targets file, and where it goes.
pub(crate) struct Amendment {
    pub place: String,
    pub text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    targets: Vec<Entry>,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    workload: String,
    max_duration: Option<Scalar>,
    max_slowdown: Option<Scalar>,
    min_throughput: Option<Scalar>,
    max_latency: Option<Scalar>,
    rate: Option<Scalar>,
    memory: Option<Scalar>,
    max_burst_slowdown: Option<Scalar>,
    kind: Option<String>,
    policy: Option<String>,
    kv_bytes_per_token: Option<Scalar>,
    model_config: Option<PathBuf>,
    max_model_len: Option<Scalar>,
    max_first_token: Option<Scalar>,
    max_between_tokens: Option<Scalar>,
}

impl Entry {
    /// A relative path in it is taken from `folder`.
    fn target(&self, folder: &Path) -> Result<Target, String> {
        let shape = self
            .model_config
            .as_ref()
            .map(|file| document::load(&folder.join(file), model_config::shape));
        let read = |key: &str, value: &Option<Scalar>, parse: fn(&str) -> Result<f64, String>| {
            value
                .as_ref()
                .map(|Scalar(text)| parse(text).map_err(|e| format!("{key} \"{text}\" {e}")))
                .transpose()
        };
        let target = Target {
            max_duration_s: read("max_duration", &self.max_duration, units::time_span)?,
            max_slowdown: read("max_slowdown", &self.max_slowdown, units::slowdown)?,
            min_throughput: read("min_throughput", &self.min_throughput, units::positive)?,
            max_latency_ms: read("max_latency", &self.max_latency, units::latency)?,
            rate: read("rate", &self.rate, units::positive)?,
            memory_mib: read("memory", &self.memory, units::mebibytes)?,
            max_burst_slowdown: read(
                "max_burst_slowdown",
                &self.max_burst_slowdown,
                units::slowdown,
            )?,
            llm: LlmTarget {
                bytes_per_token: read(
                    "kv_bytes_per_token",
                    &self.kv_bytes_per_token,
                    units::positive,
                )?,
                shape: shape.transpose().map_err(|e| e.to_string())?,
                max_len: read("max_model_len", &self.max_model_len, units::positive)?,
                max_first_token_ms: read("max_first_token", &self.max_first_token, units::latency)?,
                max_between_tokens_ms: read(
                    "max_between_tokens",
                    &self.max_between_tokens,
                    units::latency,
                )?,
            },
            policy: self
                .policy
                .as_ref()
                .map(|text| Mode::named(text).map_err(|e| format!("policy \"{text}\" {e}")))
                .transpose()?,
            kind: self
                .kind
                .as_ref()
                .map(|text| Kind::named(text).map_err(|e| format!("kind \"{text}\" {e}")))
                .transpose()?,
        };
        if target == Target::default() {
            return Err(
                "sets no target; add max_duration, max_slowdown, min_throughput or max_latency"
                    .into(),
            );
        }
        Ok(target)
    }
}

impl TargetRules {
    pub fn load(path: &Path) -> Result<Self> {
        document::load(path, |file| Self::new(file, path.parent().unwrap_or(path)))
    }

    fn new(file: File, folder: &Path) -> Result<Self, String> {
        let (mut patterns, mut rules) = (GlobSetBuilder::new(), Vec::new());
        for (number, entry) in (1..).zip(file.targets) {
            let pattern = entry.workload.trim();
            let at = |cause: String| format!("entry {number} ({pattern}): {cause}");
            patterns.add(glob(pattern).map_err(|e| at(e.to_string()))?);
            let target = entry.target(folder).map_err(at)?;
            rules.push((entry, target));
        }
        Ok(Self {
            patterns: patterns.build().map_err(|e| e.to_string())?,
            rules,
        })
    }

    pub fn find(&self, workload: &str) -> Option<&Target> {
        self.patterns
            .matches(workload)
            .first()
            .map(|&index| &self.rules[index].1)
    }

    /// The one of `names` whose entry comes first in the file.
    pub fn first_listed<'a>(&self, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let listed = names.filter_map(|name| Some((*self.patterns.matches(name).first()?, name)));
        listed.min_by_key(|(place, _)| *place).map(|(_, name)| name)
    }

    /// How to give one workload other `limits`, by their keys, and leave all else as it is.
    pub fn amendment(&self, workload: &str, limits: &[(&str, &str)]) -> Amendment {
        const REPLACED: [&str; 5] = [
            "workload",
            "max_duration",
            "max_slowdown",
            "min_throughput",
            "max_latency",
        ];
        let (pattern, matched) = (
            globset::escape(workload),
            self.patterns.matches(workload).first().copied(),
        );
        let old = json!(matched.map(|index| &self.rules[index].0));
        let kept = old.as_object().into_iter().flatten();
        let kept =
            kept.filter(|(key, value)| !value.is_null() && !REPLACED.contains(&key.as_str()));
        let new = [("workload", pattern.as_str())]
            .into_iter()
            .chain(limits.iter().copied());
        let mut pairs = new
            .map(|(key, text)| format!("{key}: {}", json!(text)))
            .chain(kept.map(|(key, value)| format!("{key}: {value}")));
        let entry = format!("- {{{}}}", pairs.join(", "));
        let place = match matched.map(|index| (index + 1, self.rules[index].0.workload.trim())) {
            Some((number, theirs)) if theirs == pattern => {
                format!("put this in place of entry {number} of the --targets file")
            }
            Some((number, theirs)) => {
                format!(
                    "put this above entry {number} ({theirs}) of the --targets file, indented like it"
                )
            }
            None if self.rules.is_empty() => {
                return Amendment {
                    place: "make this the server's --targets file".into(),
                    text: format!("targets:\n  {entry}"),
                };
            }
            None => "add this below the last entry of the --targets file, indented like it".into(),
        };
        Amendment { place, text: entry }
    }

    /// The patterns that match none of `workloads`: most likely misspelt.
    pub fn unused<'a>(&self, workloads: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let mut used = vec![false; self.rules.len()];
        workloads
            .flat_map(|name| self.patterns.matches(name))
            .for_each(|index| used[index] = true);
        self.rules
            .iter()
            .zip(used)
            .filter(|(_, used)| !used)
            .map(|(rule, _)| rule.0.workload.trim())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<TargetRules, String> {
        document::parse(text).and_then(|file| TargetRules::new(file, Path::new("")))
    }

    #[test]
    fn the_first_match_wins() {
        let text = "targets:\n- {workload: '*/nightly-*', max_duration: 2h}\n- {workload: 'a/*', max_slowdown: 2, memory: 18GiB}";
        let rules = parse(text).unwrap();
        assert_eq!(
            rules.find("a/nightly-x").unwrap().max_duration_s,
            Some(7200.0)
        );
        assert_eq!(rules.find("a/b").unwrap().memory_mib, Some(18432.0));
        assert_eq!(rules.find("b"), None);
        assert_eq!(rules.unused(["a/b"].into_iter()), ["*/nightly-*"]);
    }

    #[test]
    fn an_amendment_outranks_the_old_entry_and_keeps_all_but_its_limits() {
        let old = "- {workload: 'a/*', max_slowdown: 2, memory: 18GiB, kind: batch}";
        let Amendment { place, text } = parse(&format!("targets:\n{old}"))
            .unwrap()
            .amendment("a/b", &[("max_duration", "2h")]);
        assert!(place.contains("above entry 1 (a/*)"), "{place}");
        let rules = parse(&format!("targets:\n{text}\n{old}")).unwrap();
        let expected = Target {
            max_duration_s: Some(7200.0),
            max_slowdown: None,
            ..*rules.find("a/c").unwrap()
        };
        assert_eq!(rules.find("a/b"), Some(&expected));
        assert!(
            rules
                .amendment("a/b", &[])
                .place
                .contains("in place of entry 1")
        );
        assert!(rules.amendment("c", &[]).text.starts_with("- {"));
    }

    #[test]
    fn a_misspelt_key_or_a_bare_latency_is_refused() {
        assert!(
            parse("targets: [{workload: a, max_time: 2h}]")
                .unwrap_err()
                .contains("max_time")
        );
        let error = parse("targets: [{workload: a, max_latency: 7}]").unwrap_err();
        assert_eq!(
            error,
            "entry 1 (a): max_latency \"7\" needs a unit, as in 7ms or 0.5s"
        );
    }
}
