//! Finds the families among names that have one skeleton.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use itertools::Itertools;

use super::{
    Member,
    member::{REUSED_AFTER_MS, RandomToken},
};

/// A family's likeness is judged on so many of its members.
const MOST_COMPARED: usize = 50;
/// Two names are enough if their random parts are this long.
const SURELY_RANDOM: usize = 8;

/// Names, and the families that they join.
type Families<'a> = BTreeMap<&'a str, ArcStr>;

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

/// Whether the members' tokens at one place differ, and most look random and were used only once.
fn is_generated(members: &[&Member], place: usize) -> bool {
    let uses = members
        .iter()
        .filter_map(|member| Some((member.token_at(place)?, member.starts)));
    let uses = uses
        .into_grouping_map()
        .reduce(|a, _, b| (a.0.min(b.0), a.1.max(b.1)));
    let is_random = |(token, (first, last)): &(&&RandomToken, &(i64, i64))| {
        token.looks_random && last - first < REUSED_AFTER_MS
    };
    let random = uses.iter().filter(is_random).collect_vec();
    let enough = if random
        .iter()
        .all(|(token, _)| token.text.len() >= SURELY_RANDOM)
    {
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

/// Names that have one skeleton, and what has been decided about them.
struct Siblings<'a> {
    by_name: BTreeMap<&'a str, &'a Member>,
    families: Families<'a>,
}

impl<'a> Siblings<'a> {
    /// The members that may still join a family. One whose name a family bears stays where it is.
    fn undecided(&self) -> Vec<&'a Member> {
        let stems: BTreeSet<_> = self.families.values().collect();
        let is_undecided = |member: &&Member| {
            member.may_join_family()
                && !self.families.contains_key(member.name.as_str())
                && !stems.contains(&member.name)
        };
        self.by_name
            .values()
            .copied()
            .filter(is_undecided)
            .collect()
    }

    /// A workload that already has the name `stem` takes only what is like it.
    fn found(&mut self, stem: &str, members: &[&'a Member], typical: &Member) {
        if self
            .by_name
            .get(stem)
            .is_none_or(|holder| holder.is_like(typical))
        {
            let stem = ArcStr::from(stem);
            self.families.extend(
                members
                    .iter()
                    .map(|member| (member.name.as_str(), stem.clone())),
            );
        }
    }

    /// A workload that is like the member, and whose name is the member's without some random tokens.
    fn namesake_of(&self, member: &Member) -> Option<&'a Member> {
        let random = member
            .random_tokens
            .iter()
            .filter(|token| token.looks_random);
        random
            .map(|token| token.place)
            .powerset()
            .skip(1)
            .find_map(|places| {
                let holder = *self.by_name.get(member.name_without(&places)?.as_str())?;
                let has_same_source =
                    holder.name_from.is_none() || holder.name_from == member.name_from;
                (has_same_source && holder.is_like(member)).then_some(holder)
            })
    }

    fn join_namesakes(&mut self) {
        for member in self.undecided() {
            if let Some(holder) = self.namesake_of(member) {
                self.families.insert(&member.name, holder.name.clone());
            }
        }
    }

    /// An unlike job still joins a family if its token is surely random, since advice that left it out could kill it.
    fn find_random_tokens(&mut self) {
        let shape = |member: &&'a Member| {
            (
                &member.name_from,
                member.kind,
                member.random_places(),
                &member.bare_name,
            )
        };
        for ((_, _, places, _), alike) in self.undecided().into_iter().into_group_map_by(shape) {
            let generated = places
                .into_iter()
                .filter(|place| is_generated(&alike, *place))
                .collect_vec();
            if generated.is_empty() {
                continue;
            }
            for (stem, members) in alike
                .into_iter()
                .into_group_map_by(|member| member.name_without(&generated))
            {
                let Some((stem, typical)) = stem.zip(typical(&members)) else {
                    continue;
                };
                let is_random = |member: &Member| {
                    generated.iter().all(|place| {
                        member
                            .token_at(*place)
                            .is_some_and(|token| token.looks_random)
                    })
                };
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
            let (number, stem) = member.counter.as_ref()?;
            Some(((stem, &member.name_from, member.kind), (*number, member)))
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
                    stem,
                    &numbered.iter().map(|(_, member)| *member).collect_vec(),
                    typical,
                );
            }
        }
    }
}

pub(super) fn find<'a>(members: impl Iterator<Item = &'a Member>) -> Families<'a> {
    let by_name = members
        .map(|member| (member.name.as_str(), member))
        .collect();
    let mut siblings = Siblings {
        by_name,
        families: Families::new(),
    };
    // Random siblings come first. A namesake would take only those that are like it, and so hide a large one's peak.
    siblings.find_random_tokens();
    siblings.join_namesakes();
    siblings.find_counters();
    outermost(&siblings.families)
}

/// Where `exp-1-2` has joined `exp-1`, and `exp-1` has joined `exp`, all are `exp`.
fn outermost<'a>(families: &Families<'a>) -> Families<'a> {
    let mut outermost = families.clone();
    for family in outermost.values_mut() {
        // A family's name is shorter than its members' names, so this ends.
        while let Some(outer) = families.get(family.as_str()) {
            *family = outer.clone();
        }
    }
    outermost
}
