//! A plan's replays, named and arranged for a table. This module knows neither the terminal nor HTML.

use itertools::Itertools;

use crate::model::{
    display::{show_count, show_wait},
    plan::{CountedMoves, Plan, ReplayComparison, ReplayResult},
};

const OBSERVED: &str = "what really happened";
const TODAY: &str = "today, replayed";

/// One size's waits, with a cell each for what really happened, for today and for the plan.
pub(crate) struct SizeRow<'a> {
    pub gpu: &'a str,
    pub profile: &'a str,
    pub cells: [String; 3],
}

/// Each replay with its name, from what really happened to what the plan would make of it.
pub(crate) fn rows<'a>(
    replay: &'a ReplayComparison,
    plan: &Plan,
) -> Vec<(String, &'a ReplayResult)> {
    let mut rows = Vec::new();
    if let Some(observed) = &replay.observed {
        rows.push((OBSERVED.into(), observed));
    }
    rows.push((TODAY.into(), &replay.today));
    if plan.is_replay_in_doubt() && !plan.is_proposal {
        return rows;
    }
    let layouts = if plan.gpus_changed > 0 {
        "new layouts"
    } else {
        "same layouts"
    };
    let with_policy = format!("{layouts}, the policy's jobs move");
    match plan.moves {
        CountedMoves::Policy => rows.push((with_policy, &replay.proposal)),
        CountedMoves::All => {
            rows.push((format!("{layouts}, all move"), &replay.proposal));
            if !plan.lacks_policy {
                rows.push((with_policy, &replay.proposal_with_policy_only));
            }
        }
    }
    if plan.gpus_changed > 0 {
        rows.push((
            format!("{layouts}, nothing moves"),
            &replay.proposal_with_old_requests,
        ));
    }
    if let Some(gain) = &replay.with_owners {
        let owners = show_count(gain.owners, "owner");
        rows.push((format!("--moves all, with {owners}"), &gain.proposal));
    }
    rows
}

/// A wait in words, which is `unknown` if no run has a submission time.
pub(crate) fn wait(replay: &ReplayComparison, seconds: f64) -> String {
    if replay.waits_known {
        show_wait(seconds)
    } else {
        "unknown".into()
    }
}

/// Returns a row for each size on which any job starts: what really happened, today's replay, and the plan's.
pub(crate) fn size_rows(replay: &ReplayComparison) -> Vec<SizeRow<'_>> {
    let results = [
        replay.observed.as_ref(),
        Some(&replay.today),
        Some(&replay.proposal),
    ];
    let sizes = results.iter().flatten().flat_map(|result| &result.sizes);
    let names = sizes.map(|size| (size.gpu.as_str(), size.profile.as_str()));
    let mut rows = Vec::new();
    for (gpu, profile) in names.sorted().dedup() {
        let cells = results.map(|result| size_cell(replay, result, gpu, profile));
        rows.push(SizeRow {
            gpu,
            profile,
            cells,
        });
    }
    rows
}

/// The mean wait on one size and the number of jobs, as in `2.5 h (120 jobs)`. A dash if no job starts on that size.
fn size_cell(
    replay: &ReplayComparison,
    result: Option<&ReplayResult>,
    gpu: &str,
    profile: &str,
) -> String {
    let mut sizes = result.into_iter().flat_map(|result| &result.sizes);
    match sizes.find(|size| size.gpu == gpu && size.profile == profile) {
        Some(size) => format!(
            "{} ({})",
            wait(replay, size.mean_wait_s),
            show_count(size.jobs, "job")
        ),
        None => "-".into(),
    }
}
