//! Replays a history on the site as it is, and holds that against what really happened. It knows of no other layout.

use crate::{
    decision::room::{Replay, ReplayWithPeaks, ReplayedJobs, RequestSearch, pools_of},
    hardware::{Gpu, PerProfile},
    model::{Site, plan::ReplayMismatch},
};

/// The replayed mean wait may be so many times as long as the real one, or as short. This and the next are judgements.
/// docs/figures.md has the ratios on a simulated site.
const MOST_WAIT_RATIO: f64 = 3.0;
/// Mean waits that differ by less than this agree, whatever their ratio.
const TRIFLING_DIFFERENCE_S: f64 = 600.0;

/// Replays the history on `site` with no request changed. No job gets the instances that are `set_aside`.
pub(in crate::geometry) fn replay(
    site: &Site,
    gpu: &Gpu,
    history: &ReplayedJobs,
    set_aside: &PerProfile<usize>,
) -> Replay {
    let search = RequestSearch::new(history, gpu);
    let pools = pools_of(site, &search, set_aside);
    let asks = search.guesser.requests_if_nobody_moves(&pools);
    ReplayWithPeaks::of(history, gpu, &pools, &asks).replay
}

/// Returns how the replay on `site` differs from what really happened, or None if the two agree well enough. They agree
/// if the listing has a device for every job, and the mean waits are close.
pub(in crate::geometry) fn mismatch(
    site: &Site,
    gpu: &Gpu,
    history: &ReplayedJobs,
) -> Option<ReplayMismatch> {
    let replayed = replay(site, gpu, history, &PerProfile::new(gpu, |_| 0));
    let real_mean_wait_s = Replay::observed(history, gpu).mean_wait_s();
    let replayed_mean_wait_s = replayed.mean_wait_s();
    let on_unsettled = jobs_on_unsettled_devices(site, gpu, history);
    let jobs_without_device = replayed.stranded.len().max(on_unsettled);
    if jobs_without_device == 0 && are_close(real_mean_wait_s, replayed_mean_wait_s) {
        return None;
    }
    Some(ReplayMismatch {
        gpu: gpu.name.to_string(),
        jobs_without_device,
        real_mean_wait_s,
        replayed_mean_wait_s,
    })
}

fn are_close(one_wait_s: f64, other_wait_s: f64) -> bool {
    let shorter = one_wait_s.min(other_wait_s);
    let longer = one_wait_s.max(other_wait_s);
    longer - shorter < TRIFLING_DIFFERENCE_S || longer <= MOST_WAIT_RATIO * shorter
}

/// Counts the jobs that had a size which the site is not known to have, but which its unsettled devices could be. The
/// replay gives such a job a larger size, and would then advise cutting what may be there already.
fn jobs_on_unsettled_devices(site: &Site, gpu: &Gpu, history: &ReplayedJobs) -> usize {
    let is_in_doubt = PerProfile::new(gpu, |profile| {
        let name = &gpu[profile].name;
        site.count(&gpu.name, name) == 0 && site.unsettled_offer(gpu, name).is_some()
    });
    let sizes_held = history.jobs.iter().filter_map(|job| job.held);
    sizes_held.filter(|held| is_in_doubt[*held]).count()
}

#[cfg(test)]
mod tests {
    use super::are_close;

    #[test]
    fn waits_agree_within_a_factor_of_three_or_ten_minutes() {
        assert!(are_close(0.0, 599.0));
        assert!(!are_close(0.0, 600.0));
        assert!(are_close(3600.0, 10_800.0));
        assert!(!are_close(10_801.0, 3600.0));
    }
}
