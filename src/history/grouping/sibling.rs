//! What one name and its runs say, for comparing it with its siblings.

use arcstr::ArcStr;
use itertools::Itertools;

use super::tokens::{looks_random, may_be_random, names_a_parameter, numbered, rewritten, split};
use crate::model::{Kind, Outcome, Run, period::DAY_MS};

/// A name or a token that is used again after this long was chosen, and not generated.
pub(super) const REUSED_AFTER_MS: i64 = DAY_MS / 2;
const MOST_RANDOM_TOKENS: usize = 4;

/// Runs are alike if their memory, their activity and, failing both, their length are within these factors. They are
/// judgements.
const MEMORY_FACTOR: f64 = 1.5;
const ACTIVITY_FACTOR: f64 = 2.0;
const LENGTH_FACTOR: f64 = 3.0;
/// Below these, all readings count as equal.
const LITTLE_MIB: f64 = 1024.0;
const LITTLE_ACTIVITY: f64 = 0.05;
const LITTLE_S: f64 = 60.0;
/// A job that is still running may spend this long on loading its data.
const WARM_UP_S: f64 = 600.0;

pub(in crate::history) struct Member {
    pub(super) name: ArcStr,
    /// What its name was taken from. None if it may not be renamed.
    pub(super) name_from: Option<String>,
    pub(super) kind: Option<Kind>,
    /// Its first and its last start.
    pub(super) starts: (i64, i64),
    /// The attempts and the pods of one job count once.
    jobs: usize,
    pub(super) random_tokens: Vec<RandomToken>,
    /// The name without any of those tokens. None if nothing is left.
    pub(super) bare_name: Option<String>,
    /// For the name of a single job: its last number, and the name without that number.
    pub(super) counter: Option<(u32, String)>,
    /// Those of a typical run that worked.
    behaviour: Option<Behaviour>,
}

/// A token that siblings could show to be random.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct RandomToken {
    /// Among the tokens of the name.
    pub place: usize,
    pub text: String,
    /// Whether it does not read as a parameter either.
    pub looks_random: bool,
}

fn random_tokens(name: &str) -> Vec<RandomToken> {
    let tokens = split(name).1.into_iter().enumerate();
    let random = tokens
        .filter(|(_, token)| may_be_random(token.text))
        .take(MOST_RANDOM_TOKENS);
    random
        .map(|(place, token)| RandomToken {
            place,
            text: token.text.into(),
            looks_random: looks_random(token.text),
        })
        .collect()
}

fn without(name: &str, places: &[usize]) -> Option<String> {
    rewritten(
        name,
        |at, token| if places.contains(&at) { "" } else { token },
    )
}

/// A name's last number, and the name without it. None if the number is a parameter.
fn counter(name: &str) -> Option<(u32, String)> {
    let tokens = split(name).1;
    let (place, (letters, number)) = tokens
        .iter()
        .enumerate()
        .filter_map(|(at, token)| Some((at, numbered(token.text)?)))
        .next_back()?;
    let word = if letters.is_empty() {
        tokens[..place].last()?.text
    } else {
        letters
    };
    if names_a_parameter(word) {
        return None;
    }
    let stem = rewritten(name, |at, token| {
        if at == place {
            &token[..letters.len()]
        } else {
            token
        }
    })?;
    Some((number, stem))
}

struct Behaviour {
    devices: u32,
    profile: ArcStr,
    memory_mib: Option<f64>,
    activity: Option<f64>,
    length_s: Option<f64>,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied()
}

/// None if either is not known.
fn near(a: Option<f64>, b: Option<f64>, little: f64, factor: f64) -> Option<bool> {
    Some(a?.max(b?).max(little) <= factor * a?.min(b?).max(little))
}

impl Behaviour {
    fn of(runs: &[Run]) -> Option<Self> {
        let tells = |run: &&Run| {
            run.outcome.did_work()
                && (run.outcome != Outcome::Running || run.duration_s.get() >= Some(WARM_UP_S))
        };
        let latest = runs
            .iter()
            .filter(tells)
            .max_by_key(|run| (run.started_at, &run.job_id, &run.profile, run.devices()))?;
        let alike = runs
            .iter()
            .filter(tells)
            .filter(|run| run.profile == latest.profile);
        Some(Self {
            devices: latest.devices(),
            profile: latest.profile.clone(),
            memory_mib: median(alike.clone().filter_map(|run| run.memory_used_mib.get())),
            activity: median(alike.clone().filter_map(Run::mean_activity)),
            length_s: median(
                alike
                    .filter(|run| run.outcome != Outcome::Running)
                    .filter_map(|run| run.duration_s.get()),
            ),
        })
    }

    fn is_like(&self, other: &Self) -> bool {
        let on_one_size = self.profile == other.profile;
        let memory = near(self.memory_mib, other.memory_mib, LITTLE_MIB, MEMORY_FACTOR);
        let activity = near(
            self.activity,
            other.activity,
            LITTLE_ACTIVITY,
            ACTIVITY_FACTOR,
        )
        .filter(|_| on_one_size);
        let by_length = || near(self.length_s, other.length_s, LITTLE_S, LENGTH_FACTOR);
        self.devices == other.devices
            && memory.into_iter().chain(activity).min().or_else(by_length) == Some(true)
    }
}

/// A run with no id is a job of its own.
fn count_jobs(runs: &[Run]) -> usize {
    let ids = runs
        .iter()
        .map(|run| run.parent_id.as_ref().or(run.job_id.as_ref()));
    ids.clone().flatten().unique().count() + ids.filter(Option::is_none).count()
}

impl Member {
    pub fn of(name: ArcStr, runs: &[Run]) -> Self {
        let kind = runs.iter().filter_map(|run| run.kind).max();
        // A session is one person's, whatever its name.
        let is_own_workload = matches!(kind, Some(Kind::Session | Kind::System));
        let name_from = if is_own_workload || runs.iter().any(|run| run.name_from.is_none()) {
            None
        } else {
            runs.iter().filter_map(|run| run.name_from.as_deref()).min()
        };
        let jobs = count_jobs(runs);
        let random_tokens = random_tokens(&name);
        Self {
            name_from: name_from.map(String::from),
            kind,
            starts: runs
                .iter()
                .filter_map(|run| run.started_at)
                .minmax()
                .into_option()
                .unwrap_or_default(),
            jobs,
            bare_name: without(
                &name,
                &random_tokens.iter().map(|token| token.place).collect_vec(),
            ),
            random_tokens,
            counter: if jobs == 1 { counter(&name) } else { None },
            behaviour: Behaviour::of(runs),
            name,
        }
    }

    /// A name that recurs by itself, as a nightly `stage-1` does, is its own workload.
    pub(super) fn may_join_family(&self) -> bool {
        let (first, last) = self.starts;
        // A job with a random name that is run once more is a retry, and its family must not lose its peak.
        let looks_random = self.random_tokens.iter().any(|token| token.looks_random);
        let least_jobs = if looks_random { 3 } else { 2 };
        let recurs = self.jobs >= least_jobs && last - first >= REUSED_AFTER_MS;
        self.name_from.is_some() && !recurs
    }

    pub(super) fn random_places(&self) -> Vec<usize> {
        self.random_tokens.iter().map(|token| token.place).collect()
    }

    pub(super) fn token_at(&self, place: usize) -> Option<&RandomToken> {
        self.random_tokens.iter().find(|token| token.place == place)
    }

    /// `places` are some of its [`Self::random_places`].
    pub(super) fn name_without(&self, places: &[usize]) -> Option<String> {
        if places.len() == self.random_tokens.len() {
            self.bare_name.clone()
        } else {
            without(&self.name, places)
        }
    }

    /// The stages of a pipeline are numbered too, and often differ in nothing but their length.
    pub(super) fn is_as_long_as(&self, other: &Self) -> bool {
        let length = |member: &Self| member.behaviour.as_ref()?.length_s;
        near(length(self), length(other), LITTLE_S, LENGTH_FACTOR) != Some(false)
    }

    pub(super) fn has_worked(&self) -> bool {
        self.behaviour.is_some()
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.behaviour
            .as_ref()
            .zip(other.behaviour.as_ref())
            .is_some_and(|(ours, theirs)| ours.is_like(theirs))
    }
}
