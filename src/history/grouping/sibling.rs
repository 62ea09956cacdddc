//! What one name and its runs say, for comparing it with its siblings: the other names that have the same skeleton.
//!
//! This module does not know which names become a family.

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    likeness::TypicalReadings,
    tokens::{looks_random, may_be_random, names_a_parameter, numbered, rewritten, tokens_of},
};
use crate::model::{Kind, Run, period::DAY_MS};

/// A name or a token that is used again after this long was chosen, and not generated.
const REUSED_AFTER_MS: i64 = DAY_MS / 2;
/// Every subset of a name's random tokens is tried, so their number is bounded.
const MOST_RANDOM_TOKENS: usize = 4;

/// A name that may belong to a family, with the evidence from its runs.
pub(in crate::history) struct SiblingName {
    pub(super) name: ArcStr,
    /// What the name was taken from. None if its runs may not be renamed.
    pub(super) name_from: Option<String>,
    pub(super) kind: Option<Kind>,
    pub(super) starts: StartRange,
    /// The attempts and the pods of one job count once.
    jobs: usize,
    pub(super) random_tokens: Vec<RandomToken>,
    /// The name without any of its random tokens. None if nothing is left.
    pub(super) bare_name: Option<String>,
    /// None unless the name is that of a single job, and has a number that may be a counter.
    pub(super) counter: Option<NameCounter>,
    /// None if no run has worked.
    readings: Option<TypicalReadings>,
}

/// The first and the last start of some runs, in epoch milliseconds. Both are 0 if no run has a date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StartRange {
    first: i64,
    last: i64,
}

impl StartRange {
    fn of(runs: &[Run]) -> Self {
        let starts = runs.iter().filter_map(|run| run.started_at);
        let (first, last) = starts.minmax().into_option().unwrap_or_default();
        Self { first, last }
    }

    pub fn joined(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    /// Whether the starts lie so far apart that a person must have chosen what the runs have in common.
    pub fn shows_reuse(self) -> bool {
        self.last - self.first >= REUSED_AFTER_MS
    }
}

/// A token that a comparison with sibling names could show to be random.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct RandomToken {
    /// The token's index among all the tokens of the name.
    pub place: usize,
    pub text: String,
    /// False if the token also reads as a parameter.
    pub looks_random: bool,
}

fn random_tokens(name: &str) -> Vec<RandomToken> {
    tokens_of(name)
        .into_iter()
        .enumerate()
        .filter(|(_, token)| may_be_random(token.text))
        .take(MOST_RANDOM_TOKENS)
        .map(|(place, token)| RandomToken {
            place,
            text: token.text.into(),
            looks_random: looks_random(token.text),
        })
        .collect()
}

/// The name without its tokens at `places`. None if nothing is left.
fn without(name: &str, places: &[usize]) -> Option<String> {
    rewritten(
        name,
        |place, token| if places.contains(&place) { "" } else { token },
    )
}

/// The last number in a name: `exp-3` has the number 3 and the stem `exp`.
pub(super) struct NameCounter {
    pub number: u32,
    pub stem: String,
}

impl NameCounter {
    /// None if the name has no number, begins with its only one, or has a parameter as its last.
    fn of(name: &str) -> Option<Self> {
        let tokens = tokens_of(name);
        let counter_place = tokens
            .iter()
            .rposition(|token| numbered(token.text).is_some())?;
        let counter = numbered(tokens[counter_place].text)?;
        let word_before = if counter.letters.is_empty() {
            tokens[..counter_place].last()?.text
        } else {
            counter.letters
        };
        if names_a_parameter(word_before) {
            return None;
        }
        let stem = rewritten(name, |place, token| {
            if place == counter_place {
                &token[..counter.letters.len()]
            } else {
                token
            }
        })?;
        Some(Self {
            number: counter.number,
            stem,
        })
    }
}

/// Runs with one parent, or with one job id, are one job. A run with neither is a job of its own.
fn count_jobs(runs: &[Run]) -> usize {
    let ids = runs
        .iter()
        .map(|run| run.parent_id.as_ref().or(run.job_id.as_ref()));
    ids.clone().flatten().unique().count() + ids.filter(Option::is_none).count()
}

/// What the runs' name was taken from. None if the name must stay, because somebody chose it for any of the runs.
fn name_source(runs: &[Run], kind: Option<Kind>) -> Option<&str> {
    // A session is one person's, whatever its name.
    let is_own_workload = matches!(kind, Some(Kind::Session | Kind::System));
    if is_own_workload || runs.iter().any(|run| run.name_from.is_none()) {
        return None;
    }
    runs.iter().filter_map(|run| run.name_from.as_deref()).min()
}

impl SiblingName {
    pub fn of(name: ArcStr, runs: &[Run]) -> Self {
        let kind = runs.iter().filter_map(|run| run.kind).max();
        let jobs = count_jobs(runs);
        let random_tokens = random_tokens(&name);
        let random_places = random_tokens.iter().map(|token| token.place).collect_vec();
        Self {
            name_from: name_source(runs, kind).map(String::from),
            kind,
            starts: StartRange::of(runs),
            jobs,
            bare_name: without(&name, &random_places),
            random_tokens,
            counter: if jobs == 1 {
                NameCounter::of(&name)
            } else {
                None
            },
            readings: TypicalReadings::of(runs),
            name,
        }
    }

    /// A name that recurs by itself, as a nightly `stage-1` does, is its own workload.
    pub(super) fn may_join_family(&self) -> bool {
        // A job with a random name that is run once more is a retry, and its family must not lose its peak.
        let looks_random = self.random_tokens.iter().any(|token| token.looks_random);
        let least_jobs = if looks_random { 3 } else { 2 };
        let recurs = self.jobs >= least_jobs && self.starts.shows_reuse();
        self.name_from.is_some() && !recurs
    }

    pub(super) fn random_places(&self) -> Vec<usize> {
        self.random_tokens.iter().map(|token| token.place).collect()
    }

    /// None if the token at `place` cannot be random.
    pub(super) fn random_token_at(&self, place: usize) -> Option<&RandomToken> {
        self.random_tokens.iter().find(|token| token.place == place)
    }

    pub(super) fn looks_random_at(&self, place: usize) -> bool {
        self.random_token_at(place)
            .is_some_and(|token| token.looks_random)
    }

    /// The name without the tokens at `places`, which are some of [`Self::random_places`]. None if nothing is left.
    pub(super) fn name_without(&self, places: &[usize]) -> Option<String> {
        if places.len() == self.random_tokens.len() {
            self.bare_name.clone()
        } else {
            without(&self.name, places)
        }
    }

    pub(super) fn has_worked(&self) -> bool {
        self.readings.is_some()
    }

    /// Whether the runs of both names behave alike. A name that has never worked is like no other.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (&self.readings, &other.readings) {
            (Some(ours), Some(theirs)) => ours.is_like(theirs),
            _ => false,
        }
    }

    /// False if either length is unknown.
    pub(super) fn differs_in_length_from(&self, other: &Self) -> bool {
        match (&self.readings, &other.readings) {
            (Some(ours), Some(theirs)) => ours.is_as_long_as(theirs) == Some(false),
            _ => false,
        }
    }
}
