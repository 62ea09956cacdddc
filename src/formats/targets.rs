//! The targets file: what each of many workloads must achieve. This module finds a workload's target, and does not know
//! how a target is met.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    document::{self, ScalarText},
    model_config, units,
};
use crate::{
    error::Result,
    model::{Kind, Target, llm::ModelShape, policy::Mode, target::LlmTarget},
};

/// A pattern for workload names, in which `*` also matches `/`.
pub(crate) fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).backslash_escape(false).build()
}

/// The entries of a targets file. The first that matches a workload applies.
#[derive(Debug, Clone, Default)]
pub(crate) struct TargetRules {
    /// One pattern for each rule, in the same order.
    patterns: GlobSet,
    rules: Vec<TargetRule>,
}

/// One entry of the file, with the target that it sets.
#[derive(Debug, Clone)]
struct TargetRule {
    entry: TargetEntry,
    target: Target,
}

/// Text for the targets file, and where it goes.
pub(crate) struct TargetsAmendment {
    pub place: String,
    pub text: String,
}

/// The file of `--targets`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TargetsFile {
    targets: Vec<TargetEntry>,
}

/// One entry of the file, as it is written.
#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct TargetEntry {
    workload: String,
    max_duration: Option<ScalarText>,
    max_slowdown: Option<ScalarText>,
    min_throughput: Option<ScalarText>,
    max_latency: Option<ScalarText>,
    rate: Option<ScalarText>,
    memory: Option<ScalarText>,
    max_burst_slowdown: Option<ScalarText>,
    kind: Option<String>,
    policy: Option<String>,
    kv_bytes_per_token: Option<ScalarText>,
    model_config: Option<PathBuf>,
    max_model_len: Option<ScalarText>,
    max_first_token: Option<ScalarText>,
    max_between_tokens: Option<ScalarText>,
}

/// Reads the text under `key`, and names both in an error. None if the entry lacks the key.
fn read_text<T, E: std::fmt::Display>(
    key: &str,
    text: Option<&str>,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    let Some(text) = text else {
        return Ok(None);
    };
    match parse(text) {
        Ok(value) => Ok(Some(value)),
        Err(cause) => Err(format!("{key} \"{text}\" {cause}")),
    }
}

fn read_number(
    key: &str,
    value: &Option<ScalarText>,
    parse: fn(&str) -> Result<f64, String>,
) -> Result<Option<f64>, String> {
    read_text(
        key,
        value.as_ref().map(|ScalarText(text)| text.as_str()),
        parse,
    )
}

impl TargetEntry {
    fn pattern(&self) -> &str {
        self.workload.trim()
    }

    /// None if the entry has no `model_config`. A relative path is taken from `folder`.
    fn model_shape(&self, folder: &Path) -> Result<Option<ModelShape>, String> {
        let Some(file) = &self.model_config else {
            return Ok(None);
        };
        let shape = document::load(&folder.join(file), model_config::shape);
        shape.map(Some).map_err(|e| e.to_string())
    }

    fn llm_target(&self, folder: &Path) -> Result<LlmTarget, String> {
        Ok(LlmTarget {
            bytes_per_token: read_number(
                "kv_bytes_per_token",
                &self.kv_bytes_per_token,
                units::positive,
            )?,
            shape: self.model_shape(folder)?,
            max_len: read_number("max_model_len", &self.max_model_len, units::positive)?,
            max_first_token_ms: read_number(
                "max_first_token",
                &self.max_first_token,
                units::latency,
            )?,
            max_between_tokens_ms: read_number(
                "max_between_tokens",
                &self.max_between_tokens,
                units::latency,
            )?,
        })
    }

    /// `folder` is that of the targets file. An entry that sets nothing is refused.
    fn target(&self, folder: &Path) -> Result<Target, String> {
        let target = Target {
            max_duration_s: read_number("max_duration", &self.max_duration, units::time_span)?,
            max_slowdown: read_number("max_slowdown", &self.max_slowdown, units::slowdown)?,
            min_throughput: read_number("min_throughput", &self.min_throughput, units::positive)?,
            max_latency_ms: read_number("max_latency", &self.max_latency, units::latency)?,
            rate: read_number("rate", &self.rate, units::positive)?,
            memory_mib: read_number("memory", &self.memory, units::mebibytes)?,
            max_burst_slowdown: read_number(
                "max_burst_slowdown",
                &self.max_burst_slowdown,
                units::slowdown,
            )?,
            llm: self.llm_target(folder)?,
            policy: read_text("policy", self.policy.as_deref(), Mode::named)?,
            kind: read_text("kind", self.kind.as_deref(), Kind::named)?,
        };
        if target == Target::default() {
            return Err(
                "sets no target; add max_duration, max_slowdown, min_throughput or max_latency"
                    .into(),
            );
        }
        Ok(target)
    }

    /// Each `key: value` that an amendment keeps, which is all but the workload and its limits.
    fn pairs_besides_limits(&self) -> Vec<String> {
        const REPLACED: [&str; 5] = [
            "workload",
            "max_duration",
            "max_slowdown",
            "min_throughput",
            "max_latency",
        ];
        let serde_json::Value::Object(fields) = json!(self) else {
            return Vec::new();
        };
        fields
            .iter()
            .filter(|(key, value)| !value.is_null() && !REPLACED.contains(&key.as_str()))
            .map(|(key, value)| format!("{key}: {value}"))
            .collect()
    }
}

impl TargetRules {
    pub fn load(path: &Path) -> Result<Self> {
        document::load(path, |file| Self::new(file, path.parent().unwrap_or(path)))
    }

    fn new(file: TargetsFile, folder: &Path) -> Result<Self, String> {
        let mut patterns = GlobSetBuilder::new();
        let mut rules = Vec::new();
        for (number, entry) in (1..).zip(file.targets) {
            let pattern = entry.pattern();
            let in_entry = |cause: String| format!("entry {number} ({pattern}): {cause}");
            patterns.add(glob(pattern).map_err(|e| in_entry(e.to_string()))?);
            let target = entry.target(folder).map_err(in_entry)?;
            rules.push(TargetRule { entry, target });
        }
        Ok(Self {
            patterns: patterns.build().map_err(|e| e.to_string())?,
            rules,
        })
    }

    /// The index of the first rule that matches a workload.
    fn first_match(&self, workload: &str) -> Option<usize> {
        self.patterns.matches(workload).first().copied()
    }

    /// A workload's target. None if no entry matches.
    pub fn find(&self, workload: &str) -> Option<&Target> {
        let index = self.first_match(workload)?;
        Some(&self.rules[index].target)
    }

    /// The one of `names` whose entry comes first in the file. None if no entry matches any.
    pub fn first_listed<'a>(&self, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let listed = names.filter_map(|name| Some((self.first_match(name)?, name)));
        let (_, name) = listed.min_by_key(|(index, _)| *index)?;
        Some(name)
    }

    /// How to give one workload other `limits`, each a key and its text, and leave all else as it is.
    ///
    /// `listed_as` is the name by which an entry matches the workload today. For a family, that may be one job's name.
    pub fn amendment(
        &self,
        workload: &str,
        listed_as: Option<&str>,
        limits: &[(&str, &str)],
    ) -> TargetsAmendment {
        let pattern = globset::escape(workload);
        let matched = listed_as.and_then(|name| self.first_match(name));
        let mut pairs = vec![format!("workload: {}", json!(pattern))];
        for (key, text) in limits {
            pairs.push(format!("{key}: {}", json!(text)));
        }
        if let Some(index) = matched {
            pairs.extend(self.rules[index].entry.pairs_besides_limits());
        }
        let entry = format!("- {{{}}}", pairs.join(", "));
        if self.rules.is_empty() {
            return TargetsAmendment {
                place: "make this the whole of the targets file".into(),
                text: format!("targets:\n  {entry}"),
            };
        }
        TargetsAmendment {
            place: self.place_for(&pattern, matched),
            text: entry,
        }
    }

    /// Says where an entry for `pattern` must go to outrank the rule at `matched`, which applies today.
    fn place_for(&self, pattern: &str, matched: Option<usize>) -> String {
        let Some(index) = matched else {
            return "add this below the last entry of the targets file, indented like it".into();
        };
        let number = index + 1;
        let old_pattern = self.rules[index].entry.pattern();
        if old_pattern == pattern {
            format!("put this in place of entry {number} of the targets file")
        } else {
            format!(
                "put this above entry {number} ({old_pattern}) of the targets file, indented like it"
            )
        }
    }

    /// The patterns that match none of `workloads`, and so are most likely misspelt.
    pub fn unused<'a>(&self, workloads: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let mut is_used = vec![false; self.rules.len()];
        for index in workloads.flat_map(|name| self.patterns.matches(name)) {
            is_used[index] = true;
        }
        self.rules
            .iter()
            .zip(is_used)
            .filter(|(_, is_used)| !is_used)
            .map(|(rule, _)| rule.entry.pattern())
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
        let TargetsAmendment { place, text } = parse(&format!("targets:\n{old}"))
            .unwrap()
            .amendment("a/b", Some("a/b"), &[("max_duration", "2h")]);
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
                .amendment("a/b", Some("a/b"), &[])
                .place
                .contains("in place of entry 1")
        );
        assert!(rules.amendment("c", None, &[]).text.starts_with("- {"));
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
