//! A workload's scaling curve, as SVG. It does not choose the size that gets the ring.

use arcstr::ArcStr;
use itertools::Itertools;
use maud::{Markup, html};

use super::text::figures;
use crate::{model::codes::Metric, report::sizes::with_bound};

const WIDTH: f64 = 620.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 76.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = HEIGHT - 30.0;

/// One size on a curve.
pub(super) struct CurvePoint {
    pub profile: ArcStr,
    pub estimate: f64,
    pub bound: f64,
    pub has_run_there: bool,
    pub is_too_small: bool,
    pub is_chosen: bool,
}

/// A workload's figures in one metric, with its target in that same metric.
pub(super) struct Curve {
    pub metric: Metric,
    pub target: Option<f64>,
    /// Smallest first.
    pub points: Vec<CurvePoint>,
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

/// `title` names the metric, for screen readers.
pub(super) fn figure(curve: &Curve, title: &str) -> Markup {
    let Curve {
        metric,
        target,
        points,
    } = curve;
    let (metric, target) = (*metric, *target);
    let highest = points
        .iter()
        .flat_map(|slice| [slice.estimate, slice.bound])
        .fold(f64::MIN_POSITIVE, f64::max);
    // A target far above the curve would flatten it, so it is drawn at the edge.
    let top = 1.08 * highest.max(target.unwrap_or(0.0).min(3.0 * highest));
    let column = (WIDTH - LEFT) / points.len() as f64;
    let x = |at: usize| (LEFT + column * (at as f64 + 0.5)).round();
    let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * (value / top).min(1.0)).round();
    let line = |figure: fn(&CurvePoint) -> f64| {
        points
            .iter()
            .enumerate()
            .map(|(at, slice)| format!("{},{}", x(at), y(figure(slice))))
            .collect_vec()
    };
    let trend = line(|slice| slice.estimate);
    let edge = line(|slice| slice.bound);
    let step = step(top, metric);
    let ruled_out = points.iter().take_while(|slice| slice.is_too_small).count();
    html! { figure {
        svg.curve viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label={ (title) " on each profile" } {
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
            @for (at, slice) in points.iter().enumerate() {
                circle.point.measured[slice.has_run_there] cx=(x(at)) cy=(y(slice.estimate)) r="5" { title { (slice.profile) ": " (with_bound(metric, slice.estimate, slice.bound)) } }
                @if slice.is_chosen { circle.ring cx=(x(at)) cy=(y(slice.estimate)) r="11" {} }
                text x=(x(at)) y=(HEIGHT - 8.0) text-anchor="middle" { (slice.profile) }
            }
        }
        figcaption { small {
            "A filled point is its size now, its largest so far, or one on which it was timed. The band reaches to the bound."
            @if let Some(chosen) = points.iter().find(|slice| slice.is_chosen) { " The ring marks " (figures(&chosen.profile)) "." }
        } }
    } }
}
