//! How the tools that submit jobs name them. This module knows no tool: each scheduler's folder lists its own, in
//! `conventions.toml`.
//!
//! The first convention that matches applies. Each has:
//!
//! - `tool`, `source`: whose convention it is, and the file in that tool's repository which it was checked against.
//! - `on`: what its pattern is held against. `name` is the job's name, and is the default. `owner` is
//!   `Kind/name:rest`, where `rest` is what the pod's name adds to its owner's. `id` is the job's id.
//! - `labels`: in place of `on`, the values of these labels or attributes, joined by `:`.
//! - `pattern`: for the whole text. `<5>` stands for five characters that Kubernetes generated.
//! - `name`, `kind`, `parent`: see [`NameRule`]. A name loses its dates and counters. With no name, the job keeps its own.
//! - `lua`: for Slurm's policy, Lua patterns whose capture is the name.
//! - `examples`: pairs of a text, and the name, kind and parent that it gives.

use serde::Deserialize;

use super::names::stable;
use crate::{
    formats::conventions::NameRule,
    model::{
        Kind,
        workload::{ConventionMatch, JobName, NamedBy},
    },
    text::bounded,
};

/// Kubernetes draws generated suffixes from these characters, which leave out vowels so as to spell no word.
pub(crate) const GENERATED: &str = "[bcdfghjklmnpqrstvwxz2456789]";

/// Which text of a job a convention's pattern is held against.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MatchedText {
    #[default]
    Name,
    Id,
    Owner,
}

/// A scheduler's `conventions.toml`.
#[derive(Deserialize)]
struct ConventionsFile {
    convention: Vec<ConventionEntry>,
}

/// One convention as it is written in that file.
#[derive(Deserialize)]
struct ConventionEntry {
    #[serde(default)]
    on: MatchedText,
    #[serde(default)]
    labels: Vec<String>,
    pattern: String,
    name: Option<String>,
    kind: Option<Kind>,
    parent: Option<String>,
    #[serde(default)]
    lua: Vec<String>,
    #[cfg(test)]
    examples: Vec<(String, String)>,
}

/// One convention, with its pattern compiled.
struct Convention {
    entry: ConventionEntry,
    rule: NameRule,
}

impl Convention {
    fn new(entry: ConventionEntry) -> Self {
        let pattern = entry
            .pattern
            .replace("<5>", "<g>{5}")
            .replace("<g>", GENERATED);
        let rule = NameRule::new(
            &pattern,
            entry.name.as_deref(),
            entry.kind,
            entry.parent.as_deref(),
        );
        Self {
            entry,
            rule: rule.expect("a valid convention"),
        }
    }

    /// Returns what the convention makes of a text. None if its pattern does not match.
    fn apply(&self, text: &str) -> Option<ConventionMatch> {
        let naming = self.rule.apply(text)?;
        Some(ConventionMatch {
            name: naming.name.as_deref().map(|name| stable(name).into()),
            ..naming
        })
    }

    fn is_on_labels(&self) -> bool {
        !self.entry.labels.is_empty()
    }

    /// None if the job lacks one of the convention's labels, or if their values do not match.
    fn apply_to_labels(
        &self,
        value_of: impl Fn(&str) -> Option<String>,
    ) -> Option<ConventionMatch> {
        let labels = self.entry.labels.iter();
        let values: Vec<_> = labels.map(|label| value_of(label)).collect::<Option<_>>()?;
        self.apply(&values.join(":"))
    }
}

/// One scheduler's conventions.
pub(crate) struct Conventions {
    /// In the order in which they are tried.
    all: Vec<Convention>,
}

impl Conventions {
    pub fn parse(text: &str) -> Self {
        let file: ConventionsFile = toml::from_str(text).expect("valid conventions");
        Self {
            all: file.convention.into_iter().map(Convention::new).collect(),
        }
    }

    /// Applies the first convention that matches a job's name, id or owner. Conventions on labels are not tried.
    pub fn find(&self, on: MatchedText, text: &str) -> Option<ConventionMatch> {
        self.all
            .iter()
            .filter(|convention| convention.entry.on == on && !convention.is_on_labels())
            .find_map(|convention| convention.apply(text))
    }

    /// Returns pairs of a job's field and a Lua pattern for it. The patterns on labels come first, since
    /// a label outranks a name.
    pub fn in_lua(&self) -> Vec<(&str, &str)> {
        let (on_labels, others): (Vec<_>, Vec<_>) = self
            .all
            .iter()
            .partition(|convention| convention.is_on_labels());
        let mut patterns = Vec::new();
        for Convention { entry, .. } in on_labels.into_iter().chain(others) {
            let field = entry.labels.first().map_or("name", String::as_str);
            patterns.extend(entry.lua.iter().map(|pattern| (field, pattern.as_str())));
        }
        patterns
    }

    /// Names a job after `given`, its name in its scheduler, and then applies the conventions on names and on ids.
    pub fn name(&self, mut job: JobName, given: &str) -> JobName {
        let by_name = self.find(MatchedText::Name, given).unwrap_or_default();
        let by_id = self.find(MatchedText::Id, &job.id).unwrap_or_default();
        job.given = bounded(given);
        job.named(given, NamedBy::Job)
            .with(by_name, NamedBy::Job)
            .with(by_id, NamedBy::Job)
    }

    /// Applies the first convention that matches a job's labels or attributes. `value_of` looks one up.
    pub fn label(&self, job: JobName, value_of: impl Fn(&str) -> Option<String>) -> JobName {
        let naming = self
            .all
            .iter()
            .filter(|convention| convention.is_on_labels())
            .find_map(|convention| convention.apply_to_labels(&value_of));
        job.with(naming.unwrap_or_default(), NamedBy::Tool)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::schedulers::Scheduler;

    #[test]
    fn every_example_gives_what_it_says_and_no_earlier_convention_takes_it() {
        for conventions in Scheduler::ALL.map(|scheduler| scheduler.naming().conventions()) {
            assert!(!conventions.all.is_empty());
            for Convention { entry, .. } in &conventions.all {
                assert!(!entry.examples.is_empty(), "{}", entry.pattern);
                let alike = conventions.all.iter().filter(|convention| {
                    convention.entry.on == entry.on && convention.entry.labels == entry.labels
                });
                for (text, expected) in &entry.examples {
                    let ConventionMatch { name, kind, parent } = alike
                        .clone()
                        .find_map(|convention| convention.apply(text))
                        .unwrap_or_default();
                    let shown = [name.as_deref(), kind.map(Kind::name), parent.as_deref()];
                    assert_eq!(
                        &shown.iter().map(|part| part.unwrap_or("-")).join(" "),
                        expected,
                        "{text}"
                    );
                }
            }
        }
    }
}
