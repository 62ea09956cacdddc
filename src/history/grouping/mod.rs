//! Turns names into workloads. The result depends only on the runs that are present, and not on when each came.
//!
//! `fit-x7k2pq9z` and `fit-b4n8wz2m` are a family, and so are `exp-1`, `exp-2` and `exp-3`. A family is one workload,
//! whose name is what its members have in common. docs/workloads.md has an outline.
//!
//! Grouping never writes to the store, which keeps each run under its own name.

mod families;
mod likeness;
mod sibling;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashMap;
use itertools::Itertools;
pub(super) use sibling::SiblingName;
pub(super) use tokens::skeleton;

use super::{NamedRuns, Runs, Workload};
use crate::model::{Run, run::BY_EVIDENCE};

/// The sets of two or more names that have one skeleton, and of which at least one may hold a generated part.
fn sibling_sets(names: &[Arc<NamedRuns>]) -> impl Iterator<Item = Vec<&NamedRuns>> {
    let mut by_skeleton = HashMap::<&ArcStr, Vec<&NamedRuns>>::default();
    for runs in names {
        if runs.may_be_generated && *runs.skeleton() != runs.name {
            by_skeleton.entry(runs.skeleton()).or_default();
        }
    }
    if !by_skeleton.is_empty() {
        for runs in names {
            if let Some(siblings) = by_skeleton.get_mut(runs.skeleton()) {
                siblings.push(runs);
            }
        }
    }
    by_skeleton
        .into_values()
        .filter(|siblings| siblings.len() > 1)
}

/// Joins the names of each family into one workload. `names` must be ordered by name, and the workloads are too.
pub(crate) fn group(names: &[Arc<NamedRuns>]) -> Arc<[Workload]> {
    let mut family_of = HashMap::default();
    for siblings in sibling_sets(names) {
        family_of.extend(families::find(
            siblings.into_iter().map(NamedRuns::as_sibling),
        ));
    }
    let mut by_workload = Vec::with_capacity(names.len());
    for runs in names {
        let workload = family_of.get(runs.name.as_str()).unwrap_or(&runs.name);
        by_workload.push((workload, runs));
    }
    by_workload.sort_by_key(|(workload, _)| *workload);
    by_workload
        .chunk_by(|(workload, _), (next, _)| workload == next)
        .map(|members| {
            let (name, _) = members[0];
            Workload {
                name: name.clone(),
                members: members.iter().map(|(_, runs)| Arc::clone(runs)).collect(),
            }
        })
        .collect()
}

/// Gives a run its family's name, as advice and an export show it.
pub(super) fn rename(run: &mut Run, family: &ArcStr) {
    let name_from = run.name_from.as_deref().unwrap_or_default();
    run.name_from = Some(format!("{name_from}{BY_EVIDENCE}{}", run.workload).into());
    run.workload = family.clone();
}

/// Whether a run bears its family's name, from [`rename`].
pub(super) fn is_renamed(run: &Run) -> bool {
    run.name_from
        .as_deref()
        .is_some_and(|name_from| name_from.contains(BY_EVIDENCE))
}

/// A family's name is a member's name with some generated parts left out.
fn could_be_family_of(family: &str, own_name: &str) -> bool {
    // `contains` moves past each letter that it finds, so the letters must come in the same order.
    let mut unread = own_name.chars();
    let is_subsequence = family.chars().all(|letter| unread.contains(&letter));
    is_subsequence && skeleton(family) == skeleton(own_name)
}

/// Whether these runs of a workload would, by themselves, still be that one workload.
pub(crate) fn stay_together<'a>(workload: &Workload, runs: impl Iterator<Item = &'a Run>) -> bool {
    let mut as_stored = Runs::default();
    for run in runs {
        let mut run = run.clone();
        restore_own_name(&mut run);
        as_stored.push(&run);
    }
    group(&as_stored.by_name())
        .iter()
        .all(|regrouped| regrouped.name == workload.name)
}

/// Undoes [`rename`]. Where somebody has edited the workload's name since, that name stays.
pub(super) fn restore_own_name(run: &mut Run) {
    let marked = run.name_from.clone().unwrap_or_default();
    let Some((name_from, own_name)) = marked.split_once(BY_EVIDENCE) else {
        return;
    };
    if could_be_family_of(&run.workload, own_name) {
        run.workload = own_name.into();
        run.name_from = Some(name_from.into());
    } else {
        run.name_from = None;
    }
}
