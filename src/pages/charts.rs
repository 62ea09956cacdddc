//! Bar charts, drawn with CSS so that their text keeps its size on any screen.

use itertools::Itertools;
use maud::{Markup, html};

use crate::{model::display::show_number, usage::Group};

const MOST_COLUMNS: usize = 45;

fn extent(side: &str, value: f64, top: f64) -> String {
    format!(
        "{side}: {:.1}%",
        (100.0 * value / top.max(f64::MIN_POSITIVE)).clamp(0.0, 100.0)
    )
}

pub(super) fn legend(keys: &[(&str, &str)]) -> Markup {
    html! { p.legend { @for (class, name) in keys { span { i class=(class) {} (name) } } } }
}

/// Held, idle and savable hours for each day, or for several days where there are many.
pub(super) fn over_time(days: &[Group]) -> Markup {
    let dated = days
        .iter()
        .filter_map(|day| Some((day.name.parse::<chrono::NaiveDate>().ok()?, day)))
        .collect_vec();
    let (Some((first, _)), Some((last, _))) = (dated.first(), dated.last()) else {
        return html! {};
    };
    let length = (*last - *first).num_days() as usize + 1;
    let per_column = length.div_ceil(MOST_COLUMNS);
    let mut columns = vec![[0.0; 3]; length.div_ceil(per_column)];
    for (date, Group { figures, .. }) in &dated {
        let [held, idle, savable] = &mut columns[(*date - *first).num_days() as usize / per_column];
        *held += figures.held_gpu_hours;
        *idle += figures.idle_gpu_hours.unwrap_or(0.0);
        *savable += figures.savable_gpu_hours;
    }
    let top = columns.iter().map(|[held, ..]| *held).fold(0.0, f64::max);
    let unit = if per_column == 1 {
        "day".into()
    } else {
        format!("{per_column} days")
    };
    html! {
        figure {
            (legend(&[("held", "Held"), ("idle", "Idle"), ("savable", "Savable")]))
            p.axis { span { (show_number(top)) " GPU-hours per " (unit) } }
            div.columns role="img" aria-label={ "GPU-hours held, idle and savable per " (unit) } {
                @for (at, hours) in columns.iter().enumerate() {
                    @let ([held, idle, savable], date) = (hours.map(show_number), *first + chrono::Days::new((at * per_column) as u64));
                    div title={ (date) ": " (held) " held, " (idle) " idle, " (savable) " savable" } {
                        @for (class, value) in ["held", "idle", "savable"].iter().zip(hours) {
                            i class=(class) style=(extent("height", *value, top)) {}
                        }
                    }
                }
            }
            p.axis { span { (first) } span { (last) } }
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
                span { (bar.name) }
                div aria-hidden="true" { i.held style=(extent("width", bar.whole, top)) {} i.savable style=(extent("width", bar.part, top)) {} }
                span.number { (bar.text) }
            }
        }
    }
}
