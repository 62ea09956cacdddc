//! A workload's scaling curve, as SVG. It does not choose the size that gets the ring.

use itertools::Itertools;
use maud::{Markup, html};

use crate::{
    model::{
        codes::{Basis, Memory, Metric},
        limit::Limit,
    },
    tuning::advice::{Advice, Candidate},
};

const WIDTH: f64 = 620.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 76.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = HEIGHT - 30.0;

/// Where a limit lies on the curve's axis. None if the limit is in a unit that cannot be put there.
fn level(advice: &Advice, limit: &Limit) -> Option<f64> {
    if limit.metric == advice.metric {
        return Some(limit.limit);
    }
    if limit.metric != Metric::Slowdown {
        return None;
    }
    let on_reference = advice
        .candidate(advice.reference_profile.as_deref()?)?
        .estimate;
    if advice.metric == Metric::Throughput {
        Some(on_reference / limit.limit)
    } else {
        Some(on_reference * limit.limit)
    }
}

/// A round step that divides the axis into at most five.
fn step(top: f64, metric: Metric) -> f64 {
    let unit = if metric == Metric::DurationS {
        [3600.0, 60.0]
            .into_iter()
            .find(|unit| top >= 3.0 * unit)
            .unwrap_or(1.0)
    } else {
        1.0
    };
    let decade = unit * 10f64.powf((top / unit / 5.0).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|times| times * decade)
        .into_iter()
        .find(|step| top / step <= 5.0)
        .unwrap_or(10.0 * decade)
}

pub(super) fn figure(advice: &Advice, chosen: Option<&Candidate>) -> Markup {
    let candidates = &advice.candidates;
    let metric = advice.metric;
    let target = advice
        .deciding_target(chosen)
        .and_then(|limit| level(advice, limit));
    let highest = candidates
        .iter()
        .flat_map(|slice| [slice.estimate, slice.bound_for_target])
        .fold(f64::MIN_POSITIVE, f64::max);
    // A target far above the curve would flatten it, so it is drawn at the edge.
    let top = 1.08 * highest.max(target.unwrap_or(0.0).min(3.0 * highest));
    let column = (WIDTH - LEFT) / candidates.len() as f64;
    let x = |at: usize| (LEFT + column * (at as f64 + 0.5)).round();
    let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * (value / top).min(1.0)).round();
    let line = |figure: fn(&Candidate) -> f64| {
        candidates
            .iter()
            .enumerate()
            .map(|(at, slice)| format!("{},{}", x(at), y(figure(slice))))
            .collect_vec()
    };
    let trend = line(|slice| slice.estimate);
    let edge = line(|slice| slice.bound_for_target);
    let step = step(top, metric);
    let ruled_out = candidates
        .iter()
        .take_while(|slice| slice.memory == Memory::TooSmall)
        .count();
    html! { figure style="margin: 0" {
        svg.curve viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label={ "Expected " (metric.name()) " of " (advice.workload) " on each profile" } {
            @if ruled_out > 0 {
                rect.ruled-out x=(LEFT) y=(TOP) width=((column * ruled_out as f64).round()) height=(BOTTOM - TOP) {}
                text x=(LEFT) y=(TOP - 7.0) { "too little memory" }
            }
            @for value in (0..=5).map(|n| f64::from(n) * step).filter(|value| *value <= top) {
                line.grid x1=(LEFT) x2=(WIDTH) y1=(y(value)) y2=(y(value)) {}
                text x=(LEFT - 8.0) y=(y(value) + 5.0) text-anchor="end" { @if value > 0.0 { (metric.show(value)) } @else { "0" } }
            }
            polygon.band points=(trend.iter().chain(edge.iter().rev()).join(" ")) {}
            polyline.trend points=(trend.join(" ")) {}
            @if let Some(target) = target {
                line.target x1=(LEFT) x2=(WIDTH) y1=(y(target)) y2=(y(target)) {}
                text.target-text x=(WIDTH) y=(y(target) - 7.0) text-anchor="end" { "target " (metric.show(target)) }
            }
            @for (at, slice) in candidates.iter().enumerate() {
                circle.point.measured[slice.basis == Basis::Measured] cx=(x(at)) cy=(y(slice.estimate)) r="5" { title { (slice.profile) ": " (metric.show(slice.estimate)) } }
                @if chosen.is_some_and(|chosen| chosen.profile == slice.profile) { circle.ring cx=(x(at)) cy=(y(slice.estimate)) r="11" {} }
                text x=(x(at)) y=(HEIGHT - 8.0) text-anchor="middle" { (slice.profile) }
            }
        }
        figcaption { small {
            "Filled points are measured, and hollow ones estimated. The band reaches to the bound."
            @if let Some(chosen) = chosen { " The ring marks " (chosen.profile) "." }
        } }
    } }
}
