//! How the tools that submit jobs name them. Each scheduler's folder has its own, in `conventions.toml`.
//!
//! The first convention that matches applies. Each has:
//!
//! - `tool`, `source`: whose convention it is, and the file in that tool's repository which it was checked against.
//! - `on`: what its pattern is held against. `name` is the job's name, and is the default. `owner` is
//!   `Kind/name:rest`, where `rest` is what the pod's name adds to its owner's. `id` is the job's id.
//! - `labels`: in place of `on`, the values of these labels or attributes, joined by `:`.
//! - `pattern`: for the whole text. `<5>` stands for five characters that Kubernetes generated.
//! - `name`, `kind`, `parent`: see [`Rule`]. A name loses its dates and counters. With no name, the job keeps its own.
//! - `lua`: for Slurm's policy, Lua patterns whose capture is the name.
//! - `examples`: pairs of a text, and the name, kind and parent that it gives.

use itertools::Itertools;
use serde::Deserialize;

use super::names::stable;
use crate::{
    formats::conventions::Rule,
    model::{
        Kind,
        workload::{JobName, NamedBy, Naming},
    },
    text::bounded,
};

/// Kubernetes draws generated suffixes from these characters, which leave out vowels so as to spell no word.
pub(crate) const GENERATED: &str = "[bcdfghjklmnpqrstvwxz2456789]";

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Subject {
    #[default]
    Name,
    Id,
    Owner,
}

#[derive(Deserialize)]
struct File {
    convention: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    on: Subject,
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

struct Convention {
    entry: Entry,
    rule: Rule,
}

impl Convention {
    fn new(entry: Entry) -> Self {
        let pattern = entry
            .pattern
            .replace("<5>", "<g>{5}")
            .replace("<g>", GENERATED);
        let rule = Rule::new(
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

    fn apply(&self, text: &str) -> Option<Naming> {
        let naming = self.rule.apply(text)?;
        Some(Naming {
            name: naming.name.as_deref().map(|name| stable(name).into()),
            ..naming
        })
    }
}

/// One scheduler's conventions.
pub(crate) struct Conventions(Vec<Convention>);

impl Conventions {
    pub fn parse(text: &str) -> Self {
        let file: File = toml::from_str(text).expect("valid conventions");
        Self(file.convention.into_iter().map(Convention::new).collect())
    }

    pub fn find(&self, subject: Subject, text: &str) -> Option<Naming> {
        let tried = self
            .0
            .iter()
            .filter(|each| each.entry.on == subject && each.entry.labels.is_empty());
        tried.into_iter().find_map(|each| each.apply(text))
    }

    /// Each Lua pattern, with the field of a job that it is held against.
    pub fn in_lua(&self) -> impl Iterator<Item = (&str, &str)> {
        let each = self
            .0
            .iter()
            .map(|each| &each.entry)
            .sorted_by_key(|entry| entry.labels.is_empty());
        each.flat_map(|entry| {
            entry.lua.iter().map(|pattern| {
                (
                    entry.labels.first().map_or("name", String::as_str),
                    pattern.as_str(),
                )
            })
        })
    }

    /// `job`, called `given` in its scheduler.
    pub fn name(&self, job: JobName, given: &str) -> JobName {
        let by_name = self.find(Subject::Name, given).unwrap_or_default();
        let by_id = self.find(Subject::Id, &job.id).unwrap_or_default();
        let job = JobName {
            given: bounded(given),
            ..job
        }
        .named(given, NamedBy::Job);
        job.with(by_name, NamedBy::Job).with(by_id, NamedBy::Job)
    }

    /// `job`, with what its labels or attributes say.
    pub fn label(&self, job: JobName, value: impl Fn(&str) -> Option<String>) -> JobName {
        let found = self
            .0
            .iter()
            .filter(|each| !each.entry.labels.is_empty())
            .find_map(|each| {
                let values: Option<Vec<_>> =
                    each.entry.labels.iter().map(|label| value(label)).collect();
                each.apply(&values?.join(":"))
            });
        job.with(found.unwrap_or_default(), NamedBy::Tool)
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
            for Convention { entry, .. } in &conventions.0 {
                assert!(!entry.examples.is_empty(), "{}", entry.pattern);
                let alike = conventions
                    .0
                    .iter()
                    .filter(|each| each.entry.on == entry.on && each.entry.labels == entry.labels);
                for (text, expected) in &entry.examples {
                    let Naming { name, kind, parent } = alike
                        .clone()
                        .find_map(|each| each.apply(text))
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
