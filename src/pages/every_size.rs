//! A workload's figures on every size, as a chart and a table. Both show the figures that the verdict went by.
//!
//! This module judges no size.

use maud::{Markup, html};

use super::{
    curve::{self, Curve, CurvePoint},
    parts::{PageRow, cells, table},
    text::figures,
};
use crate::{
    model::{
        codes::{Basis, Memory, Metric},
        display::show_number,
        limit::Limit,
    },
    report::sizes::{will_do, with_bound},
    tuning::advice::{Advice, Candidate, SizeForecast},
};

/// The target that decides about the chosen size. None if the sizes have no figures in that target's metric.
fn drawn_target<'a>(advice: &'a Advice, chosen: Option<&Candidate>) -> Option<&'a Limit> {
    let target = advice.deciding_target(chosen)?;
    let has_figures = |slice| advice.forecast(target.metric, slice).is_some();
    advice.candidates.iter().all(has_figures).then_some(target)
}

/// Whether the workload runs on a size now, has been timed there, or has that size as the largest that it ran on.
fn has_run_on(advice: &Advice, slice: &Candidate) -> bool {
    slice.basis == Basis::Measured
        || slice.profile == advice.current_profile
        || advice.reference_profile.as_ref() == Some(&slice.profile)
}

fn basis(advice: &Advice, slice: &Candidate) -> &'static str {
    if slice.basis == Basis::Measured || !has_run_on(advice, slice) {
        slice.basis.name()
    } else if slice.profile == advice.current_profile {
        "runs here"
    } else {
        "ran here"
    }
}

/// The bound that a size's verdict went by. Against a time limit, a slowdown's bound allows for busy neighbours too, and
/// only the size's reason has that figure.
fn deciding_bound(slice: &Candidate, forecast: &SizeForecast, drawn: Option<&Limit>) -> f64 {
    match slice.reason.speed_check() {
        Some(speed) if Some(&speed.limit) == drawn => speed.worst(),
        _ => forecast.bound,
    }
}

/// Whether a size will do. If it misses a target other than the one that is `drawn`, that target is named.
fn verdict(slice: &Candidate, point: &CurvePoint, drawn: Option<&Limit>) -> String {
    let verdict = will_do(slice);
    if slice.meets_target || slice.memory == Memory::TooSmall {
        return verdict.into();
    }
    if drawn.is_some_and(|target| target.excess(point.bound) > 1.0) {
        return verdict.into();
    }
    match slice.reason.speed_check() {
        Some(speed) => format!("{verdict} for {}", speed.limit),
        None => format!("{verdict} for another target"),
    }
}

/// The heading of a column of figures.
fn heading(metric: Metric) -> &'static str {
    match metric {
        Metric::DurationS => "Run time",
        Metric::Throughput => "Throughput",
        Metric::LatencyMs => "Latency",
        Metric::Slowdown => "Slowdown",
        Metric::BurstSlowdown => "Slowdown of bursts",
    }
}

/// The advice's own metric gets a column too, if the curve is in another.
fn sizes_table(advice: &Advice, curve: &Curve, drawn: Option<&Limit>) -> Markup {
    let has_second_metric = curve.metric != advice.metric;
    let mut headings = vec!["Profile", "Expected#", "Bound#", "Basis", "Will do"];
    if has_second_metric {
        headings.push(heading(advice.metric));
    }
    let rows = advice
        .candidates
        .iter()
        .zip(&curve.points)
        .map(|(slice, point)| {
            let now = if slice.profile == advice.current_profile {
                " (now)"
            } else {
                ""
            };
            let row = cells([
                format!("{}{now}", slice.profile),
                curve.metric.show(point.estimate),
                curve.metric.show(point.bound),
                basis(advice, slice).into(),
                verdict(slice, point, drawn),
                with_bound(advice.metric, slice.estimate, slice.bound_for_target),
            ]);
            PageRow::plain(row).chosen_if(point.is_chosen)
        });
    table(&headings, rows)
}

pub(super) fn chart_and_table(advice: &Advice, chosen: Option<&Candidate>) -> Markup {
    let drawn = drawn_target(advice, chosen);
    let metric = drawn.map_or(advice.metric, |target| target.metric);
    let point = |slice: &Candidate| {
        let forecast = advice.forecast(metric, slice)?;
        Some(CurvePoint {
            profile: slice.profile.clone(),
            estimate: forecast.estimate,
            bound: deciding_bound(slice, &forecast, drawn),
            has_run_there: has_run_on(advice, slice),
            is_too_small: slice.memory == Memory::TooSmall,
            is_chosen: chosen.is_some_and(|chosen| chosen.profile == slice.profile),
        })
    };
    let curve = Curve {
        metric,
        target: drawn.map(|target| target.limit),
        points: advice.candidates.iter().filter_map(point).collect(),
    };
    let mut title = heading(metric).to_string();
    if metric.is_ratio()
        && let Some(reference) = &advice.reference_profile
    {
        title += &format!(" against {reference}");
    }
    html! {
        p { strong { (figures(&title)) } }
        div.pair.sizes { (curve::figure(&curve, &title)) (sizes_table(advice, &curve, drawn)) }
        p.caption {
            strong { "Bound" } ": what " (show_number(100.0 * advice.confidence)) "% of runs should stay within. The advice goes by it. "
            strong { "Basis" } ": what the estimate rests on. Measured is a timed run on that size, curve is timed runs on other "
            "sizes, counters is how busy the workload keeps its GPU, and assumed is none of these. "
            "Runs here and ran here mark a size on which no run was timed to its end."
        }
    }
}
