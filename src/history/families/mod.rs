//! Tells the generated parts of names from evidence. docs/workloads.md has an outline.
//!
//! `fit-x7k2pq9z` and `fit-b4n8wz2m` are a family, and so are `exp-1`, `exp-2` and `exp-3`. A family's name is what its
//! members have in common. It is never renamed, and no run ever leaves it.

mod member;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use itertools::Itertools;
pub(crate) use member::Member;
pub(crate) use tokens::skeleton;
use tokens::{looks_random, may_be_random, names_a_parameter, numbered, rewritten, split};

use super::Runs;
use crate::model::{Run, period::DAY_MS, run::BY_EVIDENCE};

/// A token that is used again after this long was chosen, and not generated.
const REUSED_AFTER_MS: i64 = DAY_MS / 2;
/// A family's likeness is judged on so many of its members.
const MOST_COMPARED: usize = 50;
/// Two names are enough if their random parts are this long.
const SURELY_RANDOM: usize = 8;
const MOST_RANDOM_TOKENS: usize = 4;

/// Old names, and the families that they join.
pub(crate) type Renamings = BTreeMap<ArcStr, ArcStr>;

fn token(member: &Member, at: usize) -> &str {
    split(&member.name).1[at].text
}

fn random_places(member: &Member) -> Vec<usize> {
    split(&member.name)
        .1
        .iter()
        .positions(|token| may_be_random(token.text))
        .take(MOST_RANDOM_TOKENS)
        .collect()
}

fn without(member: &Member, places: &[usize]) -> Option<String> {
    rewritten(
        &member.name,
        |at, token| if places.contains(&at) { "" } else { token },
    )
}

/// Its last number, and its name without it. None if the number is a parameter.
fn counter(member: &Member) -> Option<(u32, String)> {
    let tokens = split(&member.name).1;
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
    let stem = rewritten(&member.name, |at, token| {
        if at == place {
            &token[..letters.len()]
        } else {
            token
        }
    })?;
    (!names_a_parameter(word) && member.jobs == 1).then_some((number, stem))
}

/// One that over half of those that have worked are like, if at least two have.
fn typical<'a>(members: &[&'a Member]) -> Option<&'a Member> {
    let worked = members
        .iter()
        .copied()
        .filter(|member| member.has_worked())
        .take(MOST_COMPARED)
        .collect_vec();
    let is_typical =
        |one: &&Member| 2 * worked.iter().filter(|other| one.is_like(other)).count() > worked.len();
    worked
        .iter()
        .copied()
        .find(is_typical)
        .filter(|_| worked.len() > 1)
}

/// Whether the tokens at one place differ, and most look random and were used only once.
fn is_generated(members: &[&Member], at: usize) -> bool {
    let uses = members
        .iter()
        .map(|member| (token(member, at), member.starts))
        .into_grouping_map();
    let uses = uses.reduce(|a, _, b| (a.0.min(b.0), a.1.max(b.1)));
    let random = uses
        .iter()
        .filter(|(text, (first, last))| looks_random(text) && last - first < REUSED_AFTER_MS)
        .collect_vec();
    let enough = if random.iter().all(|(text, _)| text.len() >= SURELY_RANDOM) {
        2
    } else {
        3
    };
    random.len() >= 2 && uses.len() >= enough && 2 * random.len() > uses.len()
}

/// Numbers that go up one by one, or that rise with time and by small steps, as a build's does.
fn counts_upward(numbered: &[(u32, &Member)]) -> bool {
    let steps = numbered
        .windows(2)
        .map(|pair| pair[1].0 - pair[0].0)
        .collect_vec();
    let is_in_order = numbered.is_sorted_by_key(|(_, member)| member.starts);
    let (lowest, highest) = (numbered[0].0, numbered[numbered.len() - 1].0);
    let one_by_one = 2 * steps.iter().filter(|step| **step == 1).count() > steps.len();
    let are_sizes = steps.iter().all_equal()
        || numbered
            .iter()
            .all(|(number, _)| number % 8 == 0 || number % 10 == 0);
    one_by_one || (numbered.len() >= 4 && is_in_order && highest / 2 < lowest && !are_sizes)
}

/// Workloads whose names have one skeleton, and what has been decided about them.
struct Siblings<'a> {
    by_name: BTreeMap<&'a str, &'a Member>,
    renamings: Renamings,
}

impl<'a> Siblings<'a> {
    fn undecided(&self) -> Vec<&'a Member> {
        let stems: BTreeSet<_> = self.renamings.values().collect();
        let is_stem = |member: &Member| member.is_family() || stems.contains(&member.name);
        let loose = self.by_name.values().copied().filter(|member| {
            member.name_from.is_some() && !self.renamings.contains_key(&member.name)
        });
        loose.filter(|member| !is_stem(member)).collect()
    }

    /// A workload that already has the name `stem` takes only what is like it.
    fn found(&mut self, stem: &str, members: &[&Member], typical: &Member) {
        if self
            .by_name
            .get(stem)
            .is_none_or(|holder| holder.is_like(typical))
        {
            self.renamings.extend(
                members
                    .iter()
                    .map(|member| (member.name.clone(), stem.into())),
            );
        }
    }

    /// An unlike job still joins a family if its token is surely random, since advice that left it out could kill it.
    fn known_family(&self, member: &Member) -> Option<ArcStr> {
        let holder = |stem: &str| {
            self.by_name
                .get(stem)
                .filter(|holder| holder.name_from.is_none() || holder.name_from == member.name_from)
        };
        let by_random = random_places(member)
            .into_iter()
            .powerset()
            .skip(1)
            .find_map(|places| {
                let (holder, is_random) = (
                    holder(&without(member, &places)?)?,
                    places.iter().all(|at| looks_random(token(member, *at))),
                );
                let is_used_once = member.starts.1 - member.starts.0 < REUSED_AFTER_MS;
                (is_used_once && is_random && (holder.is_family() || holder.is_like(member)))
                    .then_some(holder)
            });
        let by_counter = || {
            holder(&counter(member)?.1)
                .filter(|holder| holder.is_family() && holder.is_like(member))
        };
        by_random
            .or_else(by_counter)
            .map(|holder| holder.name.clone())
    }

    /// A name that comes again goes where its earlier runs went, however it behaves, or their peak would be lost to it.
    fn rejoin_families(&mut self) {
        let families = self.by_name.values();
        let former = families.flat_map(|family| {
            family
                .former_names
                .iter()
                .map(|name| (name.as_str(), &family.name))
        });
        let again = former.filter_map(|(name, family)| Some((self.by_name.get(name)?, family)));
        let again = again.filter(|(member, _)| member.name_from.is_some() && !member.is_family());
        self.renamings
            .extend(again.map(|(member, family)| (member.name.clone(), family.clone())));
    }

    fn join_known_families(&mut self) {
        let joined = self
            .undecided()
            .into_iter()
            .filter_map(|member| Some((member.name.clone(), self.known_family(member)?)));
        self.renamings.extend(joined.collect_vec());
    }

    fn find_random_tokens(&mut self) {
        let shape = |member: &&Member| {
            (
                member.name_from.clone(),
                member.kind,
                random_places(member),
                without(member, &random_places(member)),
            )
        };
        for ((.., places, _), alike) in self.undecided().into_iter().into_group_map_by(shape) {
            let generated = places
                .into_iter()
                .filter(|at| is_generated(&alike, *at))
                .collect_vec();
            for (stem, members) in alike
                .into_iter()
                .into_group_map_by(|member| without(member, &generated))
            {
                let Some((stem, typical)) = stem
                    .zip(typical(&members))
                    .filter(|_| !generated.is_empty())
                else {
                    continue;
                };
                let is_random =
                    |member: &Member| generated.iter().all(|at| looks_random(token(member, *at)));
                let members = members
                    .into_iter()
                    .filter(|member| is_random(member) || member.is_like(typical))
                    .collect_vec();
                self.found(&stem, &members, typical);
            }
        }
    }

    fn find_counters(&mut self) {
        let counted = self.undecided().into_iter().filter_map(|member| {
            let (number, stem) = counter(member)?;
            Some((
                (stem, member.name_from.clone(), member.kind),
                (number, member),
            ))
        });
        for ((stem, ..), mut numbered) in counted.into_group_map() {
            let Some(typical) = typical(&numbered.iter().map(|(_, member)| *member).collect_vec())
            else {
                continue;
            };
            let is_alike =
                |member: &Member| member.is_like(typical) && member.is_as_long_as(typical);
            numbered.retain(|(_, member)| is_alike(member) || !member.has_worked());
            numbered.sort_by_key(|(number, _)| *number);
            if numbered
                .iter()
                .filter(|(_, member)| member.has_worked())
                .count()
                >= 3
                && counts_upward(&numbered)
            {
                self.found(
                    &stem,
                    &numbered.iter().map(|(_, member)| *member).collect_vec(),
                    typical,
                );
            }
        }
    }
}

/// `members` have one [`skeleton`].
pub(crate) fn renamings(members: &[Member]) -> Renamings {
    let by_name = members
        .iter()
        .map(|member| (member.name.as_str(), member))
        .collect();
    let mut siblings = Siblings {
        by_name,
        renamings: Renamings::new(),
    };
    siblings.rejoin_families();
    siblings.join_known_families();
    siblings.find_random_tokens();
    siblings.find_counters();
    siblings.renamings
}

/// The `name_from` of a run that has joined a family.
fn marked(name_from: &str, former_name: &str) -> ArcStr {
    format!("{name_from}{BY_EVIDENCE}{former_name}").into()
}

/// The groups of `all` names that have several members, and one of the `loose` that could lose a part of its name.
pub(crate) fn sibling_groups<'a>(
    loose: impl Iterator<Item = &'a str>,
    all: impl Iterator<Item = &'a str>,
) -> Vec<Vec<&'a str>> {
    let wanted: BTreeSet<_> = loose
        .map(|name| (skeleton(name), name))
        .filter(|(bare, name)| bare != name)
        .map(|(bare, _)| bare)
        .collect();
    let owners: BTreeSet<_> = wanted.iter().map(|bare| split(bare).0).collect();
    let of_owners = all
        .filter(|name| owners.contains(&name[..name.find('/').map_or(0, |at| at + 1)]))
        .unique();
    let groups = of_owners
        .map(|name| (skeleton(name), name))
        .filter(|(bare, _)| wanted.contains(bare))
        .into_group_map();
    groups
        .into_values()
        .filter(|names| names.len() > 1)
        .collect()
}

/// With each family's runs under its name.
pub(crate) fn joined(mut runs: Runs) -> Runs {
    let by_name = runs
        .groups()
        .into_group_map_by(|group| group.workload.as_str());
    let loose = runs
        .groups()
        .filter(|group| group.may_be_renamed())
        .map(|group| group.workload.as_str());
    let member = |name: &str| {
        Member::of(
            &by_name[name]
                .iter()
                .flat_map(|group| group.unpacked())
                .collect_vec(),
        )
    };
    let groups = sibling_groups(loose, by_name.keys().copied()).into_iter();
    let renamed: Renamings = groups
        .flat_map(|names| renamings(&names.into_iter().filter_map(member).collect_vec()))
        .collect();
    drop(by_name);
    let rename = |run: Run| Run {
        workload: renamed[&run.workload].clone(),
        name_from: run
            .name_from
            .as_deref()
            .map(|from| marked(from, &run.workload)),
        ..run
    };
    let taken = runs.take_out(|group| renamed.contains_key(group.workload));
    runs.extend(taken.into_iter().map(rename));
    runs
}
