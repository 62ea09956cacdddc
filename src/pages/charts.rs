//! Bar charts, drawn with CSS so that their text keeps its size on any screen. This module knows no page, and counts no
//! hours.

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use maud::{Markup, html};

use super::{parts::name, text::figures};
use crate::{
    model::display::{show_amount, show_number},
    usage::UsageGroup,
};

const MOST_COLUMNS: usize = 45;

/// The style that gives a bar its `side`, `width` or `height`, where a value of `top` fills the chart.
fn extent(side: &str, value: f64, top: f64) -> String {
    let percent = 100.0 * value / top.max(f64::MIN_POSITIVE);
    format!("{side}: {:.1}%", percent.clamp(0.0, 100.0))
}

/// Each key is a CSS class, and the name that is shown for its colour.
pub(super) fn legend(keys: &[(&str, &str)]) -> Markup {
    html! { p.legend { @for (class, name) in keys { span { i class=(class) {} (name) } } } }
}

/// The GPU-hours of one day in the chart over time, or of several.
#[derive(Clone, Default)]
struct ChartColumn {
    held: f64,
    idle: f64,
    savable: f64,
}

impl ChartColumn {
    /// Adds a day's hours. Idle hours that are unknown add nothing to the bar.
    fn add(&mut self, day: &UsageGroup) {
        self.held += day.figures.held_gpu_hours;
        self.idle += day.figures.idle_gpu_hours.unwrap_or(0.0);
        self.savable += day.figures.savable_gpu_hours;
    }

    fn draw(&self, first_day: NaiveDate, top: f64) -> Markup {
        let title = format!(
            "{first_day}: {} GPU-hours held, {} idle, {} savable",
            show_number(self.held),
            show_number(self.idle),
            show_number(self.savable)
        );
        html! {
            div title=(title) {
                i class="held" style=(extent("height", self.held, top)) {}
                i class="idle" style=(extent("height", self.idle, top)) {}
                i class="savable" style=(extent("height", self.savable, top)) {}
            }
        }
    }
}

/// Held, idle and savable hours for each day, or for several days where there are many. `days` are in order. A group
/// whose name is no date is left out, and with no dated group there is no chart.
pub(super) fn over_time(days: &[UsageGroup]) -> Markup {
    let dated = days
        .iter()
        .filter_map(|day| Some((day.name.parse::<NaiveDate>().ok()?, day)))
        .collect_vec();
    let (Some(&(first, _)), Some(&(last, _))) = (dated.first(), dated.last()) else {
        return html! {};
    };
    let days_since_first = |date: NaiveDate| (date - first).num_days() as usize;
    let day_count = days_since_first(last) + 1;
    let days_per_column = day_count.div_ceil(MOST_COLUMNS);
    let mut columns = vec![ChartColumn::default(); day_count.div_ceil(days_per_column)];
    for (date, day) in dated {
        columns[days_since_first(date) / days_per_column].add(day);
    }
    let top = columns.iter().map(|column| column.held).fold(0.0, f64::max);
    let unit = if days_per_column == 1 {
        "day".into()
    } else {
        format!("{days_per_column} days")
    };
    html! {
        figure {
            (legend(&[("held", "Held"), ("idle", "Idle"), ("savable", "Savable")]))
            p.axis { span { (figures(&format!("{} GPU-hours per {unit}", show_amount(top)))) } }
            div.columns role="img" aria-label={ "GPU-hours held, idle and savable per " (unit) } {
                @for (index, column) in columns.iter().enumerate() {
                    @let first_day = first + Days::new((index * days_per_column) as u64);
                    (column.draw(first_day, top))
                }
            }
            p.axis { span.figure { (first) } span.figure { (last) } }
        }
    }
}

/// One row of a chart of bars: the whole, a part of it that is marked, and the text beside them.
pub(super) struct Bar {
    pub name: String,
    pub whole: f64,
    pub part: f64,
    pub text: String,
}

pub(super) fn bars(bars: &[Bar]) -> Markup {
    let top = bars
        .iter()
        .map(|bar| bar.whole.max(bar.part))
        .fold(0.0, f64::max);
    html! {
        div.bars {
            @for bar in bars {
                (name(&bar.name))
                div aria-hidden="true" {
                    i.held style=(extent("width", bar.whole, top)) {}
                    i.savable style=(extent("width", bar.part, top)) {}
                }
                span.number { (figures(&bar.text)) }
            }
        }
    }
}
