//! What a workload uses now: its profile and its setting.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use itertools::Itertools;

use crate::{
    hardware::{Gpu, MIXED, ProfileId, SHARD, UNKNOWN},
    model::{Run, Setting},
    tuning::{advice::Reason, codes::Code, lists::gathered},
};

/// What a run asked its scheduler for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Held<'a> {
    /// None for a profile that the catalog lacks. It comes first, so that the largest is the greatest.
    id: Option<ProfileId>,
    pub profile: &'a ArcStr,
    several_gpus: bool,
}

impl<'a> Held<'a> {
    fn by(gpu: &Gpu, run: &'a Run) -> Self {
        Self {
            id: gpu.id(&run.profile),
            profile: &run.profile,
            several_gpus: run.spans_gpus(),
        }
    }
}

/// The latest, then the commonest, then the largest `key` among `runs`.
pub(crate) fn prevailing<'a, K: Ord + Copy>(
    runs: &[&'a Run],
    key: impl Fn(&'a Run) -> K,
) -> Option<K> {
    prevailing_among(runs, |a, b| key(a) == key(b), &key)
}

/// Neighbours that `are_alike` have the same key, which is then worked out once.
fn prevailing_among<'a, K: Ord + Copy>(
    runs: &[&'a Run],
    are_alike: impl Fn(&'a Run, &'a Run) -> bool,
    key: impl Fn(&'a Run) -> K,
) -> Option<K> {
    let mut tally: BTreeMap<K, (Option<i64>, usize)> = BTreeMap::new();
    for alike in runs.chunk_by(|a, b| are_alike(a, b)) {
        let (latest, count) = tally.entry(key(alike[0])).or_default();
        *latest = alike
            .iter()
            .map(|run| run.started_at)
            .fold(*latest, Option::max);
        *count += alike.len();
    }
    tally
        .into_iter()
        .max_by_key(|(key, rank)| (*rank, *key))
        .map(|(key, _)| key)
}

/// The runs that pass, or all if none does.
pub(crate) fn preferring<'a>(runs: &[&'a Run], keep: impl Fn(&Run) -> bool) -> Vec<&'a Run> {
    let kept = gathered(runs.iter().copied().filter(|run| keep(run)));
    if kept.is_empty() { runs.to_vec() } else { kept }
}

/// The runs that show how the workload is deployed: not trials, nor undated ones that came to nothing.
pub(crate) fn deployed<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let real = preferring(runs, |run| {
        !run.is_trial() && run.profile.as_str() != UNKNOWN
    });
    preferring(&real, |run| {
        run.started_at.is_some() || run.outcome.did_work()
    })
}

/// What the workload asks for now.
pub(crate) fn current_use<'a>(gpu: &Gpu, runs: &[&'a Run]) -> Option<Held<'a>> {
    if runs.iter().all(|run| run.is_trial()) {
        // It is deployed nowhere yet, so the order of its trials means nothing.
        return runs.iter().map(|run| Held::by(gpu, run)).max();
    }
    let hold_the_same = |a: &Run, b: &Run| a.profile == b.profile && a.gpu_count == b.gpu_count;
    prevailing_among(&deployed(runs), hold_the_same, |run| Held::by(gpu, run))
}

/// The setting and the profile that it uses now, or why the workload cannot be sized. `held` is its [`current_use`].
pub(crate) fn current_setting(
    gpu: &Gpu,
    runs: &[&Run],
    held: Option<Held>,
) -> Result<(Setting, ProfileId), Reason> {
    let nothing = || Reason::new(Code::NoUsableRun, "there are no runs");
    let Held {
        id,
        profile,
        several_gpus,
    } = held.ok_or_else(nothing)?;
    if several_gpus {
        return Err(Reason::new(
            Code::SeveralGpus,
            "it uses several whole GPUs, and MIG instances cannot work together",
        ));
    }
    if profile == MIXED {
        return Err(Reason::new(
            Code::MixedProfiles,
            "it holds instances of different profiles",
        ));
    }
    if profile == SHARD {
        return Err(Reason::new(
            Code::SharedDevice,
            "it takes shards of a GPU, and the records do not say what part of one that is",
        ));
    }
    if profile == UNKNOWN {
        let fix = "on Slurm, list each GRES type in AccountingStorageTRES, and elsewhere run `migtune exporter`";
        return Err(Reason::new(
            Code::NoUsableRun,
            format!("its runs do not say which profile they had; {fix}"),
        ));
    }
    if *gpu.name == *UNKNOWN {
        return Err(Reason::new(
            Code::NotInCatalog,
            "its GPU model is not known; give --nodes or --gpu",
        ));
    }
    let Some(current) = id else {
        return Err(Reason::new(
            Code::NotInCatalog,
            format!(
                "the catalog has no {profile} on {}; see --catalog",
                gpu.name
            ),
        ));
    };
    let on_current = deployed(runs)
        .into_iter()
        .filter(|run| run.profile == *profile && !run.spans_gpus())
        .collect_vec();

    Ok((
        prevailing(&on_current, Run::setting).ok_or_else(nothing)?,
        current,
    ))
}
