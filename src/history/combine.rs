//! Puts several sources of runs together, just as importing them one after another would.

use foldhash::HashMap;

use super::merge::{identity, job_identity, merged};
use crate::model::Run;

/// A row that two sources share counts once. Equal rows within one source are repeats.
pub(crate) fn combined(mut sources: Vec<Vec<Run>>) -> Vec<Run> {
    if sources.len() == 1 {
        return merged(sources.swap_remove(0));
    }
    let (mut all, mut kept) = (Vec::new(), HashMap::<u128, usize>::default());
    for mut source in sources {
        let mut seen = HashMap::<u128, usize>::default();
        source.retain(|run| {
            job_identity(run).is_some() || {
                let identity = identity(run);
                let (seen, kept) = (seen.entry(identity).or_default(), kept.entry(identity).or_default());
                *seen += 1;
                std::mem::replace(kept, (*kept).max(*seen)) < *seen
            }
        });
        all.append(&mut source);
    }
    merged(all)
}
