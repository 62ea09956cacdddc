//! What the advice means for GPU time: idleness, cheaper profiles, and how a move turned out.

use crate::tuning::{
    advice::{Advice, Reason, WorkloadFacts},
    codes::{Code, Verdict},
};

/// For a workload that should not hold its GPU at all.
pub(crate) fn waste(facts: &WorkloadFacts) -> Option<Reason> {
    let message = "it never touched its GPU; drop the GPU from its request or, if it may need one, ask for the least";
    facts
        .leaves_gpu_unused
        .then(|| Reason::new(Code::GpuUnused, message))
}

pub(super) fn costs_more(advice: &Advice) -> Option<Reason> {
    let percent = -100.0 * advice.advised()?.part_savable.get()?;
    let message = format!("it would run so much longer that it uses {percent:.0}% more GPU time");
    (percent > 0.0 && advice.verdict == Verdict::Shrink)
        .then(|| Reason::new(Code::CostsMore, message))
}

pub(super) fn cheaper(advice: &Advice) -> Option<Reason> {
    let cheapest = advice.cheapest_profile.as_ref()?;
    Some(Reason::new(
        Code::CheaperProfile,
        format!("{cheapest} also qualifies, and uses less GPU time"),
    ))
}

pub(super) fn moved(advice: &Advice) -> Option<Reason> {
    let moved = advice.follow_up.as_ref()?;
    let [predicted, bound, actual] =
        [moved.predicted, moved.bound, moved.actual].map(|value| moved.metric.show(value));
    let (from, side) = (&moved.moved_from, moved.metric.side());
    Some(Reason::new(
        Code::Moved,
        format!(
            "it moved here from {from}: predicted {predicted} ({side} {bound}), actual {actual}"
        ),
    ))
}
