//! Finds the families among names that have one skeleton. This module reads summaries of the names, and never a run.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use foldhash::HashMap;
use itertools::Itertools;

use super::sibling::{RandomToken, SiblingName, StartRange};
use crate::model::Kind;

/// A family's likeness is judged on so many of its members.
const MOST_COMPARED: usize = 50;
/// Two names are enough for a family if their random tokens are this long. Shorter tokens take three.
const SURELY_RANDOM_LENGTH: usize = 8;
/// A family of numbered names needs so many that have worked.
const FEWEST_NUMBERED: usize = 3;

/// For each name that joins a family, the family's name.
type FamilyByName<'a> = BTreeMap<&'a str, ArcStr>;

/// Returns the family of each of `siblings` that has one.
pub(super) fn find<'a>(siblings: impl Iterator<Item = &'a SiblingName>) -> FamilyByName<'a> {
    let mut search = FamilySearch {
        by_name: siblings
            .map(|sibling| (sibling.name.as_str(), sibling))
            .collect(),
        families: FamilyByName::new(),
    };
    // Random tokens come first. A namesake would take only the names that are like it, and so hide a large job's peak.
    search.join_by_random_tokens();
    search.join_namesakes();
    search.join_by_counters();
    outermost(&search.families)
}

/// Where `exp-1-2` has joined `exp-1`, and `exp-1` has joined `exp`, all are `exp`.
fn outermost<'a>(families: &FamilyByName<'a>) -> FamilyByName<'a> {
    let mut outermost = families.clone();
    for family in outermost.values_mut() {
        // A family's name is shorter than its members' names, so this loop ends.
        while let Some(outer) = families.get(family.as_str()) {
            *family = outer.clone();
        }
    }
    outermost
}

/// The first name that is like over half of the names that have worked. None if there is no such name, or if fewer
/// than two have worked.
fn typical_of<'a>(siblings: &[&'a SiblingName]) -> Option<&'a SiblingName> {
    let worked = siblings
        .iter()
        .copied()
        .filter(|sibling| sibling.has_worked())
        .take(MOST_COMPARED)
        .collect_vec();
    if worked.len() < 2 {
        return None;
    }
    worked.iter().copied().find(|candidate| {
        let alike = worked
            .iter()
            .filter(|other| candidate.is_like(other))
            .count();
        2 * alike > worked.len()
    })
}

/// Whether the names' tokens at one place differ, and most of them look random and were not used again later.
fn is_generated(siblings: &[&SiblingName], place: usize) -> bool {
    let mut starts_by_token = HashMap::<&RandomToken, StartRange>::default();
    for sibling in siblings {
        if let Some(token) = sibling.random_token_at(place) {
            let starts = starts_by_token.entry(token).or_insert(sibling.starts);
            *starts = starts.joined(sibling.starts);
        }
    }
    let random = starts_by_token
        .iter()
        .filter(|(token, starts)| token.looks_random && !starts.shows_reuse())
        .map(|(token, _)| token)
        .collect_vec();
    let are_long = random
        .iter()
        .all(|token| token.text.len() >= SURELY_RANDOM_LENGTH);
    let fewest_tokens = if are_long { 2 } else { 3 };
    let tokens = starts_by_token.len();
    random.len() >= 2 && tokens >= fewest_tokens && 2 * random.len() > tokens
}

/// What names must share before their random tokens are compared.
#[derive(PartialEq, Eq, Hash)]
struct RandomNameShape<'a> {
    name_from: Option<&'a str>,
    kind: Option<Kind>,
    random_places: Vec<usize>,
    bare_name: Option<&'a str>,
}

impl<'a> RandomNameShape<'a> {
    fn of(sibling: &'a SiblingName) -> Self {
        Self {
            name_from: sibling.name_from.as_deref(),
            kind: sibling.kind,
            random_places: sibling.random_places(),
            bare_name: sibling.bare_name.as_deref(),
        }
    }
}

/// What names must share before their numbers are compared.
#[derive(PartialEq, Eq, Hash)]
struct NumberedNameShape<'a> {
    stem: &'a str,
    name_from: Option<&'a str>,
    kind: Option<Kind>,
}

/// A name whose last number may be a counter.
struct NumberedName<'a> {
    number: u32,
    sibling: &'a SiblingName,
}

fn siblings_of<'a>(names: &[NumberedName<'a>]) -> Vec<&'a SiblingName> {
    names.iter().map(|name| name.sibling).collect()
}

/// Whether the numbers mostly go up one by one, or rise with time and by small steps, as a build's number does.
/// `names` are ordered by number, and there is at least one.
fn counts_upward(names: &[NumberedName]) -> bool {
    let steps = names
        .windows(2)
        .map(|pair| pair[1].number - pair[0].number)
        .collect_vec();
    let steps_of_one = steps.iter().filter(|step| **step == 1).count();
    if 2 * steps_of_one > steps.len() {
        return true;
    }
    let rises_with_time = names.is_sorted_by_key(|name| name.sibling.starts);
    let lowest = names[0].number;
    let highest = names[names.len() - 1].number;
    // Even steps and round numbers are the sizes of a sweep, and not a counter.
    let are_round = names
        .iter()
        .all(|name| name.number % 8 == 0 || name.number % 10 == 0);
    let are_sizes = steps.iter().all_equal() || are_round;
    names.len() >= 4 && rises_with_time && highest / 2 < lowest && !are_sizes
}

/// Whether a numbered name may be of the family of `typical`. A name that has never worked shows no difference.
fn fits_numbered_family(sibling: &SiblingName, typical: &SiblingName) -> bool {
    if !sibling.has_worked() {
        return true;
    }
    // The stages of a pipeline are numbered too, and often differ in nothing but their length.
    sibling.is_like(typical) && !sibling.differs_in_length_from(typical)
}

/// Names that have one skeleton, and the families that have been found among them so far.
struct FamilySearch<'a> {
    by_name: BTreeMap<&'a str, &'a SiblingName>,
    families: FamilyByName<'a>,
}

impl<'a> FamilySearch<'a> {
    /// The names that may still join a family. A name that a family bears stays where it is.
    fn undecided(&self) -> Vec<&'a SiblingName> {
        let family_names: BTreeSet<_> = self.families.values().collect();
        let is_undecided = |sibling: &&SiblingName| {
            sibling.may_join_family()
                && !self.families.contains_key(sibling.name.as_str())
                && !family_names.contains(&sibling.name)
        };
        self.by_name
            .values()
            .copied()
            .filter(is_undecided)
            .collect()
    }

    /// Makes `members` a family named `stem`, unless that name already has runs that are unlike the family's.
    fn add_family(&mut self, stem: &str, members: &[&'a SiblingName], typical: &SiblingName) {
        if let Some(namesake) = self.by_name.get(stem)
            && !namesake.is_like(typical)
        {
            return;
        }
        let family = ArcStr::from(stem);
        for member in members {
            self.families.insert(&member.name, family.clone());
        }
    }

    /// Finds families such as `fit-x7k2pq9z` and `fit-b4n8wz2m`.
    fn join_by_random_tokens(&mut self) {
        let undecided = self.undecided().into_iter();
        for (shape, siblings) in undecided.into_group_map_by(|sibling| RandomNameShape::of(sibling))
        {
            let mut generated_places = shape.random_places;
            generated_places.retain(|place| is_generated(&siblings, *place));
            if generated_places.is_empty() {
                continue;
            }
            let by_stem = siblings
                .into_iter()
                .into_group_map_by(|sibling| sibling.name_without(&generated_places));
            for (stem, candidates) in by_stem {
                if let Some(stem) = stem {
                    self.add_random_family(&stem, candidates, &generated_places);
                }
            }
        }
    }

    /// An unlike job still joins a family if its tokens look random, since advice that left the job out could kill it.
    fn add_random_family(
        &mut self,
        stem: &str,
        mut candidates: Vec<&'a SiblingName>,
        generated_places: &[usize],
    ) {
        let Some(typical) = typical_of(&candidates) else {
            return;
        };
        candidates.retain(|candidate| {
            let looks_random = generated_places
                .iter()
                .all(|place| candidate.looks_random_at(*place));
            looks_random || candidate.is_like(typical)
        });
        self.add_family(stem, &candidates, typical);
    }

    /// Finds families such as `score` and `score-k3xa9w1e`.
    fn join_namesakes(&mut self) {
        for sibling in self.undecided() {
            if let Some(namesake) = self.namesake_of(sibling) {
                self.families.insert(&sibling.name, namesake.name.clone());
            }
        }
    }

    /// A name that is the sibling's without some of its random tokens, and whose runs are like the sibling's.
    fn namesake_of(&self, sibling: &SiblingName) -> Option<&'a SiblingName> {
        let random = sibling
            .random_tokens
            .iter()
            .filter(|token| token.looks_random);
        // The first subset is the empty one, which leaves the name as it is.
        for places in random.map(|token| token.place).powerset().skip(1) {
            let Some(shorter_name) = sibling.name_without(&places) else {
                continue;
            };
            let Some(&namesake) = self.by_name.get(shorter_name.as_str()) else {
                continue;
            };
            let has_same_source =
                namesake.name_from.is_none() || namesake.name_from == sibling.name_from;
            if has_same_source && namesake.is_like(sibling) {
                return Some(namesake);
            }
        }
        None
    }

    /// Finds families such as `exp-1`, `exp-2` and `exp-3`.
    fn join_by_counters(&mut self) {
        let mut by_shape = HashMap::<NumberedNameShape, Vec<NumberedName>>::default();
        for sibling in self.undecided() {
            let Some(counter) = &sibling.counter else {
                continue;
            };
            let shape = NumberedNameShape {
                stem: &counter.stem,
                name_from: sibling.name_from.as_deref(),
                kind: sibling.kind,
            };
            let name = NumberedName {
                number: counter.number,
                sibling,
            };
            by_shape.entry(shape).or_default().push(name);
        }
        for (shape, candidates) in by_shape {
            self.add_numbered_family(shape.stem, candidates);
        }
    }

    fn add_numbered_family(&mut self, stem: &str, mut candidates: Vec<NumberedName<'a>>) {
        let Some(typical) = typical_of(&siblings_of(&candidates)) else {
            return;
        };
        candidates.retain(|name| fits_numbered_family(name.sibling, typical));
        candidates.sort_by_key(|name| name.number);
        let worked = candidates
            .iter()
            .filter(|name| name.sibling.has_worked())
            .count();
        if worked >= FEWEST_NUMBERED && counts_upward(&candidates) {
            self.add_family(stem, &siblings_of(&candidates), typical);
        }
    }
}
