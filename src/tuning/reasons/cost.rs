//! What the advice means for GPU time: idleness, cheaper profiles, and how a move turned out.

use crate::{
    model::display::{show_gpu_time, show_percent},
    tuning::{
        advice::{Advice, Facts, HoursHeld, Reason},
        codes::{Code, Verdict},
    },
};

/// Idle time is worth a mention from this part of the time held.
const NOTABLE_IDLE_PART: f64 = 0.25;

/// For a workload that should not hold its GPU at all.
pub(crate) fn waste(facts: &Facts) -> Option<Reason> {
    let message = "it never touched its GPU; drop the GPU from its request or, if it may need one, ask for the least";
    facts
        .leaves_gpu_unused
        .then(|| Reason::new(Code::GpuUnused, message))
}

pub(crate) fn held_idle(hours: &HoursHeld) -> Option<Reason> {
    let (idle, all) = (hours.idle?, hours.all?);
    let message = format!(
        "it was idle for {} of its {}",
        show_percent(idle / all),
        show_gpu_time(all)
    );
    (idle > 0.0 && idle >= NOTABLE_IDLE_PART * all).then(|| Reason::new(Code::HeldIdle, message))
}

pub(super) fn costs_more(advice: &Advice) -> Option<Reason> {
    let percent = -100.0 * advice.advised()?.part_savable?;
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
