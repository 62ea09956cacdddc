//! The page on who held, wasted and saved what. It adds nothing up.

use itertools::Itertools;
use maud::{Markup, html};
use strum::VariantArray;

use super::{
    PageFrame, PageParameters, actions,
    charts::{self, Bar},
    parts::{PageRow, address, cells, cut_short, hours, percent, sentence, table, tile},
};
use crate::{
    model::display::{show_count, show_hours, show_number},
    report::usage::{money, uncounted},
    usage::{By, DecidedWorkload, Usage, UsageGroup},
};

const TOP: usize = 8;
const MOST_MOVES: usize = 100;

/// `2.5 GPUs on average, worth $900`, with whichever of the two is known.
fn tile_detail(usage: &Usage, gpus: Option<f64>, cost: Option<f64>) -> String {
    let mut parts = Vec::new();
    if let Some(gpus) = gpus.map(show_number) {
        let noun = if gpus == "1" { "GPU" } else { "GPUs" };
        parts.push(format!("{gpus} {noun} on average"));
    }
    if let Some(cost) = cost {
        parts.push(format!("worth {}", money(usage, cost)));
    }
    parts.join(", ")
}

pub(super) fn tiles(usage: &Usage) -> Markup {
    let detail = |gpus, cost| tile_detail(usage, gpus, cost);
    let total = &usage.total;
    html! {
        p.soft { "GPU-hours" (usage.period.phrase()) }
        div.tiles {
            (tile("Held", &show_hours(total.held_gpu_hours), &detail(total.held_gpus, total.held_cost)))
            (tile("Idle", &total.idle_gpu_hours.map_or("not known".into(), show_hours), &detail(total.idle_gpus, total.idle_cost)))
            (tile("Savable by the actions", &show_hours(total.savable_gpu_hours), &detail(total.savable_gpus, total.savable_cost)))
            (tile("Saved by moves", &show_hours(total.saved_gpu_hours), &detail(total.saved_gpus, total.saved_cost)))
        }
        @if let Some(remark) = uncounted(usage) { p.caption { (remark) } }
        @for warning in &usage.warnings { p.caption { (sentence(warning)) } }
    }
}

fn pictures(usage: &Usage) -> Markup {
    let bar = |UsageGroup { name, figures }: &UsageGroup| Bar {
        name: name.clone(),
        whole: figures.held_gpu_hours,
        part: figures.savable_gpu_hours,
        text: show_hours(figures.held_gpu_hours),
    };
    html! {
        div.pair {
            @if !usage.days.is_empty() { section.card { h2 { "Over time" } (charts::over_time(&usage.days)) } }
            section.card {
                h2 { "Most to free today, by " (usage.by.name()) }
                (charts::legend(&[("held", "Held"), ("savable", "Savable")]))
                (charts::bars(&usage.groups.iter().take(TOP).map(bar).collect_vec()))
            }
        }
    }
}

fn groups(usage: &Usage, shown: &[&UsageGroup], name: impl Fn(&str) -> Markup) -> Markup {
    let heading = sentence(usage.by.name());
    let headings = [
        heading.trim_end_matches('.'),
        "Mean GPUs#",
        "Held#",
        "Busy#",
        "Idle#",
        "Savable#",
        "Saved#",
        "Cost#",
        "Savable cost#",
    ];
    let has_costs = usage
        .groups
        .iter()
        .any(|group| group.figures.held_cost.is_some());
    let cost_cell = |cost: Option<f64>| cost.map_or("–".into(), |cost| money(usage, cost));
    let row = |group: &&UsageGroup| {
        let sums = &group.figures;
        let figures = cells([
            sums.held_gpus
                .map_or("–".into(), |gpus| format!("{gpus:.2}")),
            show_hours(sums.held_gpu_hours),
            percent(sums.activity),
            hours(sums.idle_gpu_hours),
            show_hours(sums.savable_gpu_hours),
            show_hours(sums.saved_gpu_hours),
            cost_cell(sums.held_cost),
            cost_cell(sums.savable_cost),
        ]);
        PageRow::plain([vec![name(&group.name)], figures].concat())
    };
    html! {
        (table(&headings[..if has_costs { 9 } else { 7 }], shown.iter().map(row)))
        p.caption { "Savable is what the actions would free, and overlaps idle. A dash means not known." }
    }
}

fn moves(usage: &Usage) -> Markup {
    let rows = usage.moves.iter().take(MOST_MOVES).map(|moved| {
        let change = format!("{} to {}", moved.from, moved.to);
        let failed = format!("{} of {}", moved.failures, moved.runs);
        PageRow::plain(cells([
            moved.workload.clone(),
            change,
            show_hours(moved.saved_gpu_hours),
            moved.prediction(),
            moved.outcome(),
            failed,
        ]))
    });
    html! {
        section.card {
            h2 { "Did it work?" }
            @if usage.moves.is_empty() {
                p.soft { "No workload ran on less than it once had, in this period." }
            } @else {
                p {
                    (show_count(usage.moves.len(), "workload")) " moved to less. "
                    @if usage.bounds_checked > 0 { "The bound held for " (usage.bounds_held) " of the " (usage.bounds_checked) " whose time was measured." }
                }
                (table(&["Workload", "Moved", "GPU-hours saved#", "Predicted (bound)", "Actual", "Runs failed"], rows))
                (cut_short(MOST_MOVES, usage.moves.len()))
            }
        }
    }
}

fn form(given: &PageParameters, mistake: Option<&str>) -> Markup {
    let label = |by: By| {
        if by == By::Gpu {
            "GPU model"
        } else {
            by.name()
        }
    };
    let by = By::VARIANTS
        .iter()
        .map(|by| (by.name(), label(*by)))
        .collect_vec();
    html! {
        form action="usage.html" {
            (given.choice("by", "Group by", &by))
            label { "From" input name="since" placeholder="30d or 2026-03-01" value=[given.get("since")]; }
            label { "To" input name="until" placeholder="now" value=[given.get("until")]; }
            label { "Name contains" input type="search" name="search" value=[given.get("search")]; }
            (given.choice("sort", "Sort by", &[("today", "savable today"), ("held", "held"), ("savable", "savable"), ("idle", "idle"), ("saved", "saved"), ("name", "name")]))
            button { "Show" }
        }
        @if let Some(cause) = mistake { p.mistake role="alert" { (sentence(cause)) " The whole history is shown." } }
    }
}

/// The groups that match the search, in the order asked for, or else in their own. Unknown idle hours sort as none.
fn listed<'a>(usage: &'a Usage, given: &PageParameters) -> Vec<&'a UsageGroup> {
    let needle = given.get("search").unwrap_or("").trim().to_lowercase();
    let size = |group: &UsageGroup| match given.get("sort") {
        Some("savable") => group.figures.savable_gpu_hours,
        Some("idle") => group.figures.idle_gpu_hours.unwrap_or(0.0),
        Some("saved") => group.figures.saved_gpu_hours,
        Some("held") => group.figures.held_gpu_hours,
        _ => 0.0,
    };
    let found = usage
        .groups
        .iter()
        .filter(|group| group.name.to_lowercase().contains(&needle));
    if given.get("sort") == Some("name") {
        return found.sorted_by_key(|group| &group.name).collect();
    }
    found
        .sorted_by(|a, b| size(b).total_cmp(&size(a)))
        .collect()
}

/// `asked` are the parameters of `/usage` that give the same figures.
pub(crate) fn body(
    usage: &Usage,
    all: &[DecidedWorkload],
    given: &PageParameters,
    asked: &PageParameters,
    mistake: Option<&str>,
) -> Markup {
    let back = given.here("usage.html");
    let csv = address(
        "usage",
        asked
            .pairs(&["by", "since", "until"])
            .chain([("output", "csv")]),
    );
    let listed = listed(usage, given);
    let (shown, pages) = given.page(&listed);
    let name = |name: &str| {
        html! {
            @match usage.by {
                By::Owner => { (name) " " a.soft href=(address("note.html", given.pairs(&["since", "until"]).chain([("owner", name), ("back", &back)]))) { "note" } }
                By::Workload => a href=(given.to_workload("usage.html", name, "")) { (name) },
                _ => (name),
            }
        }
    };
    html! {
        h1 { "Usage" }
        (form(given, mistake))
        (actions::list(all, |decided| Some(given.to_workload("usage.html", &decided.advice().workload, &decided.advice().gpu))))
        (tiles(usage)) (pictures(usage))
        section.card { (groups(usage, shown, name)) (pages) p { a href=(csv) download="migtune-usage.csv" { "Download as CSV" } } }
        (moves(usage)) (super::policy::workloads(usage))
    }
}

/// One file that needs no server.
pub(crate) fn standalone(usage: &Usage, decided_workloads: &[DecidedWorkload]) -> Markup {
    let all = usage.groups.iter().collect_vec();
    let body = html! {
        h1 { "Usage" }
        (actions::list(decided_workloads, |_| None))
        (tiles(usage))
        (pictures(usage))
        section.card { (groups(usage, &all, |name| html! { (name) })) }
        (moves(usage))
        (super::policy::workloads(usage))
    };
    PageFrame::alone("Usage", usage.site.clone()).around(&body)
}
