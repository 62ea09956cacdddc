//! The page on who held, wasted and saved what. It counts no hours itself.

use itertools::Itertools;
use maud::{Markup, html};
use strum::VariantArray;

use super::{
    PageFrame, PageParameters, actions,
    charts::{self, Bar},
    parameters::{MAIN_LIST, ServedPage},
    parts::{
        PageRow, address, cells, hours, linked_name, name, percent, row_id, sentence, table,
        table_with_total, tile,
    },
    period_form::PeriodForm,
    policy,
    text::{figures, prose},
};
use crate::{
    model::{
        Site,
        display::{show_count, show_number},
    },
    report::usage::{money, uncounted},
    usage::{By, CompletedMove, DecidedWorkload, Usage, UsageFigures, UsageGroup, total_of_groups},
};

const TOP: usize = 8;
const PAGE: &str = "usage.html";
const SORT: [(&str, &str); 6] = [
    ("today", "savable today"),
    ("held", "held"),
    ("savable", "savable"),
    ("idle", "idle"),
    ("saved", "saved"),
    ("name", "name"),
];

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
        p.soft { "GPU-hours" (figures(&usage.period.phrase())) }
        div.tiles {
            (tile("Held", &hours(Some(total.held_gpu_hours)), &detail(total.held_gpus, total.held_cost)))
            (tile("Idle", &total.idle_gpu_hours.map_or("not known".into(), |idle| hours(Some(idle))), &detail(total.idle_gpus, total.idle_cost)))
            (tile("Savable by the actions", &hours(Some(total.savable_gpu_hours)), &detail(total.savable_gpus, total.savable_cost)))
            (tile("Saved by moves", &hours(Some(total.saved_gpu_hours)), &detail(total.saved_gpus, total.saved_cost)))
        }
        @if let Some(remark) = uncounted(usage) { p.caption { (prose(&remark)) } }
        @for warning in &usage.warnings { p.caption { (prose(&sentence(warning))) } }
    }
}

fn pictures(usage: &Usage) -> Markup {
    let bar = |UsageGroup { name, figures }: &UsageGroup| Bar {
        name: name.clone(),
        whole: figures.held_gpu_hours,
        part: figures.savable_gpu_hours,
        text: hours(Some(figures.held_gpu_hours)),
    };
    html! {
        div.pair {
            @if !usage.days.is_empty() { section.card { h2 { "Over time" } (charts::over_time(&usage.days)) } }
            @if !usage.groups.is_empty() {
                section.card {
                    h2 { "Most to free today, by " (label_of(usage.by)) }
                    (charts::legend(&[("held", "Held"), ("savable", "Savable")]))
                    (charts::bars(&usage.groups.iter().take(TOP).map(bar).collect_vec()))
                }
            }
        }
    }
}

fn label_of(by: By) -> &'static str {
    if by == By::Gpu {
        "GPU model"
    } else {
        by.name()
    }
}

fn group_cells(usage: &Usage, name: Markup, sums: &UsageFigures) -> Vec<Markup> {
    let cost = |cost: Option<f64>| cost.map_or("–".into(), |cost| money(usage, cost));
    let mut row = vec![name];
    row.extend(cells([
        sums.held_gpus
            .map_or("–".into(), |gpus| format!("{} GPUs", show_number(gpus))),
        hours(Some(sums.held_gpu_hours)),
        percent(sums.activity),
        hours(sums.idle_gpu_hours),
        hours(Some(sums.savable_gpu_hours)),
        hours(Some(sums.saved_gpu_hours)),
        cost(sums.held_cost),
        cost(sums.savable_cost),
    ]));
    row
}

/// `name` draws a group's first cell.
fn groups(
    usage: &Usage,
    shown: &[&UsageGroup],
    total: &UsageFigures,
    name: impl Fn(&str) -> Markup,
) -> Markup {
    let first_heading = sentence(label_of(usage.by));
    let mut headings = vec![
        first_heading.trim_end_matches('.'),
        "Mean#",
        "Held#",
        "Busy#",
        "Idle#",
        "Savable#",
        "Saved#",
    ];
    if usage
        .groups
        .iter()
        .any(|group| group.figures.held_cost.is_some())
    {
        headings.extend(["Cost#", "Savable cost#"]);
    }
    let row = |group: &&UsageGroup| {
        PageRow::plain(group_cells(usage, name(&group.name), &group.figures))
            .with_id(row_id(&[&group.name, ""]))
    };
    let total = group_cells(usage, html! { "Total" }, total);
    html! {
        (table_with_total(&headings, shown.iter().map(row), Some(total)))
        p.caption { "Savable is what the actions would free, and overlaps idle. A dash means not known." }
    }
}

fn move_row(moved: &CompletedMove, page: Option<ServedPage>) -> PageRow {
    let link = ServedPage::workload_link(page, &moved.workload, &moved.gpu);
    let mut row = vec![html! { (link) br; small { "on " (figures(&moved.gpu)) } }];
    row.extend(cells([
        format!("{} to {}", moved.from, moved.to),
        hours(Some(moved.saved_gpu_hours)),
        moved.prediction(),
        moved.outcome(),
        format!("{} of {}", moved.failures, show_count(moved.runs, "run")),
    ]));
    PageRow::plain(row)
}

fn moves(usage: &Usage, page: Option<ServedPage>) -> Markup {
    let (shown, pages) = ServedPage::rows(page, "moves", &usage.moves);
    let headings = [
        "Workload",
        "Moved",
        "Saved#",
        "Predicted (bound)",
        "Actual",
        "Failed",
    ];
    html! {
        section.card #moves {
            h2 { "Did it work?" }
            @if usage.moves.is_empty() {
                p.soft { "No workload ran on less than it once had, in this period." }
            } @else {
                p {
                    (show_count(usage.moves.len(), "workload")) " ran on less than before. "
                    @if usage.bounds_checked > 0 { "The bound held for " (usage.bounds_held) " of the " (usage.bounds_checked) " whose time was measured." }
                }
                (table(&headings, shown.iter().map(|moved| move_row(moved, page))))
                (pages)
            }
        }
    }
}

fn form(period: &PeriodForm, given: &PageParameters) -> Markup {
    let by = By::VARIANTS
        .iter()
        .map(|by| (by.name(), label_of(*by)))
        .collect_vec();
    html! {
        form action={ (PAGE) "#" (MAIN_LIST) } {
            (period.fields())
            (given.choice("by", "Group by", &by))
            label { "Name contains" input type="search" name="search" value=[given.get("search")]; }
            (given.choice("sort", "Sort by", &SORT))
            button { "Show" }
        }
    }
}

/// The rows of the page's main table, and of its download.
pub(crate) struct ListedGroups<'a> {
    pub groups: Vec<&'a UsageGroup>,
    pub total: UsageGroup,
}

impl<'a> ListedGroups<'a> {
    /// The groups that match the search, in the order asked for, or else in their own. Unknown idle hours sort as none.
    pub fn of(usage: &'a Usage, all: &[DecidedWorkload], given: &PageParameters) -> Self {
        let needle = given.get("search").unwrap_or("").trim().to_lowercase();
        let is_found = |name: &str| name.to_lowercase().contains(&needle);
        let mut groups = usage
            .groups
            .iter()
            .filter(|group| is_found(&group.name))
            .collect_vec();
        let mut largest_first = |size: fn(&UsageFigures) -> f64| {
            groups.sort_by(|a, b| size(&b.figures).total_cmp(&size(&a.figures)));
        };
        match given.get("sort") {
            Some("savable") => largest_first(|sums| sums.savable_gpu_hours),
            Some("idle") => largest_first(|sums| sums.idle_gpu_hours.unwrap_or(0.0)),
            Some("saved") => largest_first(|sums| sums.saved_gpu_hours),
            Some("held") => largest_first(|sums| sums.held_gpu_hours),
            Some("name") => groups.sort_by_key(|group| &group.name),
            _ => {}
        }
        let figures = if needle.is_empty() {
            usage.total
        } else {
            total_of_groups(all, usage.by, is_found)
        };
        Self {
            groups,
            total: UsageGroup {
                name: "(total)".into(),
                figures,
            },
        }
    }
}

/// A group's name, with a link to its note or its workload's page.
fn group_name(by: By, group: &str, given: &PageParameters) -> Markup {
    match by {
        By::Owner => {
            let back = format!("{}#{}", given.here(PAGE), row_id(&[group, ""]));
            let parameters = given
                .pairs(&["since", "until"])
                .chain([("owner", group), ("back", &back)]);
            html! { (name(group)) " " a.soft href=(address("note.html", parameters)) { "note" } }
        }
        By::Workload => linked_name(group, Some(given.to_workload_from_row(PAGE, group, ""))),
        By::Team | By::Kind | By::Gpu | By::Node => name(group),
    }
}

fn main_table(
    usage: &Usage,
    all: &[DecidedWorkload],
    period: &PeriodForm,
    given: &PageParameters,
) -> Markup {
    let ListedGroups {
        groups: listed,
        total,
    } = ListedGroups::of(usage, all, given);
    let (shown, pages) = given.page(MAIN_LIST, &listed);
    let csv = address(
        "usage.csv",
        given.pairs(&["by", "since", "until", "search", "sort"]),
    );
    let summary = format!(
        "{} held {}{}. ",
        show_count(listed.len(), label_of(usage.by)),
        hours(Some(total.figures.held_gpu_hours)),
        usage.period.phrase()
    );
    html! {
        section.card.list id=[period.id_of_answer()] {
            p role="status" {
                @if usage.groups.is_empty() { "No job held a GPU in this period. " } @else { (figures(&summary)) }
                a href=(csv) download="migtune-usage.csv" { "Download as CSV" }
            }
            @if !listed.is_empty() { (groups(usage, shown, &total.figures, |group| group_name(usage.by, group, given))) }
            (pages)
        }
    }
}

/// A reader who asked for anything gets the table first, since that is the answer.
pub(crate) fn body(
    usage: &Usage,
    all: &[DecidedWorkload],
    period: &PeriodForm,
    given: &PageParameters,
) -> Markup {
    let page = Some(ServedPage {
        address: PAGE,
        given,
    });
    let overview = || html! { (actions::list(all, page)) (tiles(usage)) (pictures(usage)) };
    let table = main_table(usage, all, period, given);
    html! {
        h1 { "Usage" }
        (form(period, given))
        @if usage.groups.is_empty() && period.is_filled() {
            (table)
        } @else if given.has_any() {
            (table) (overview())
        } @else {
            (overview()) (table)
        }
        (moves(usage, page))
        (policy::workloads(usage, page))
    }
}

/// One file that needs no server.
pub(crate) fn standalone(
    usage: &Usage,
    decided_workloads: &[DecidedWorkload],
    site: &Site,
) -> Markup {
    let all = usage.groups.iter().collect_vec();
    let body = html! {
        h1 { "Usage" }
        (actions::list(decided_workloads, None))
        (tiles(usage))
        (pictures(usage))
        section.card { (groups(usage, &all, &usage.total, name)) }
        (moves(usage, None))
        (policy::workloads(usage, None))
    };
    PageFrame::alone("Usage", site).around(&body)
}
