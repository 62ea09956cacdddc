//! Rules that turn the name which a tool gave a job into a workload's name and kind, and the file of a site's own
//! rules. This module knows no tool's names: the built-in rules are in `schedulers`.

use std::path::Path;

use regex::{Captures, Regex};
use serde::Deserialize;

use super::document;
use crate::{
    error::Result,
    model::{
        Kind,
        workload::{ConventionMatch, JobName, NamedBy},
    },
};

/// Each pattern is tried on every job, so a site's file is bounded.
const MAX_SITE_RULES: usize = 1000;

/// A pattern for a whole name, and what a match means. `name` and `parent` may use its groups, as in `$step`.
#[derive(Debug, Clone)]
pub(crate) struct NameRule {
    pattern: Regex,
    name: String,
    kind: Option<Kind>,
    parent: String,
}

impl NameRule {
    /// `name` and `parent` are templates. Without one, the pattern's group of that name is used.
    pub fn new(
        pattern: &str,
        name: Option<&str>,
        kind: Option<Kind>,
        parent: Option<&str>,
    ) -> Result<Self, String> {
        let pattern = Regex::new(&format!("^(?:{pattern})$")).map_err(|e| e.to_string())?;
        if let Some(template) = name
            && let Some(group) = unknown_group(&pattern, template)
        {
            return Err(format!(
                "its name uses ${group}, and the pattern has no such group; write ${{1}}_x, not $1_x"
            ));
        }
        Ok(Self {
            pattern,
            name: name.unwrap_or("$name").into(),
            kind,
            parent: parent.unwrap_or("$parent").into(),
        })
    }

    /// What the rule says of a job's name. None if the pattern does not match.
    pub fn apply(&self, text: &str) -> Option<ConventionMatch> {
        // Most rules do not match, and that is found faster without the groups.
        if !self.pattern.is_match(text) {
            return None;
        }
        let groups = self.pattern.captures(text)?;
        Some(ConventionMatch {
            name: expand(&groups, &self.name),
            kind: self.kind,
            parent: expand(&groups, &self.parent),
        })
    }
}

/// The template with the groups' texts in place of their names. None if that leaves nothing.
fn expand(groups: &Captures, template: &str) -> Option<String> {
    let mut text = String::new();
    groups.expand(template, &mut text);
    if text.is_empty() { None } else { Some(text) }
}

/// The first group that `template` uses and `pattern` lacks. Such a group would expand to nothing, and so give unlike
/// jobs one name.
fn unknown_group<'a>(pattern: &Regex, template: &'a str) -> Option<&'a str> {
    let mut used = template.split('$').skip(1).map(leading_group);
    used.find(|group| !group.is_empty() && !has_group(pattern, group))
}

/// The group that the text after a `$` begins with: `1` for `{1}_x`, but `1_x` for `1_x`.
fn leading_group(after_dollar: &str) -> &str {
    let text = after_dollar.trim_start_matches('{');
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    &text[..end.unwrap_or(text.len())]
}

/// `group` is a group's number or name.
fn has_group(pattern: &Regex, group: &str) -> bool {
    match group.parse::<usize>() {
        Ok(number) => number < pattern.captures_len(),
        Err(_) => pattern.capture_names().any(|name| name == Some(group)),
    }
}

/// A site's own rules, from `--names`. The first that matches a job's name applies.
#[derive(Debug, Clone, Default)]
pub(crate) struct SiteNames {
    rules: Vec<NameRule>,
}

/// The file of `--names`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NamesFile {
    names: Vec<NameRuleEntry>,
}

/// One rule of the file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NameRuleEntry {
    pattern: String,
    name: Option<String>,
    kind: Option<String>,
}

impl NameRuleEntry {
    fn rule(&self) -> Result<NameRule, String> {
        if self.name.is_none() && self.kind.is_none() && !self.pattern.contains("<name>") {
            return Err("says nothing; add a name or a kind".into());
        }
        let kind = match &self.kind {
            Some(text) => Some(Kind::named(text).map_err(|e| format!("{text:?} {e}"))?),
            None => None,
        };
        NameRule::new(&self.pattern, self.name.as_deref(), kind, None)
    }
}

impl SiteNames {
    pub const NONE: &Self = &Self { rules: Vec::new() };

    pub fn load(path: &Path) -> Result<Self> {
        document::load(path, Self::new)
    }

    fn new(file: NamesFile) -> Result<Self, String> {
        if file.names.len() > MAX_SITE_RULES {
            return Err(format!("it has over {MAX_SITE_RULES} entries"));
        }
        let mut rules = Vec::new();
        for (number, entry) in (1..).zip(&file.names) {
            rules.push(entry.rule().map_err(|e| format!("entry {number}: {e}"))?);
        }
        Ok(Self { rules })
    }

    /// The job as the first matching rule names it, or as it is if no rule matches.
    pub fn apply(&self, job: JobName) -> JobName {
        match self.rules.iter().find_map(|rule| rule.apply(&job.given)) {
            Some(naming) => job.with(naming, NamedBy::Site),
            None => job,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(entry: &str) -> Result<SiteNames, String> {
        document::parse(&format!("names: [{entry}]")).and_then(SiteNames::new)
    }

    #[test]
    fn a_sites_rule_matches_the_whole_name_and_keeps_the_owner() {
        let names = parse(r"{pattern: 'lab_(\w+)_r\d+', name: '${1}_x', kind: Session}").unwrap();
        let job = |given: &str| {
            names.apply(JobName {
                given: given.into(),
                ..JobName::new("slurm", "7", "ann")
            })
        };
        let matched = job("lab_fold_r12");
        assert_eq!(matched.workload, "ann/fold_x");
        assert_eq!(matched.role.kind, Some(Kind::Session));
        assert_eq!(job("my-lab_fold_r12").workload, "ann/job-7");
    }

    #[test]
    fn a_rule_that_would_lose_names_is_refused() {
        assert!(
            parse("{pattern: '(a)b', name: $1_x}")
                .unwrap_err()
                .contains("entry 1: its name uses $1_x")
        );
        assert!(
            parse("{pattern: 'a.*'}")
                .unwrap_err()
                .contains("says nothing")
        );
        assert!(
            parse("{pattern: '(a', name: a}")
                .unwrap_err()
                .contains("unclosed group")
        );
    }
}
