//! The page that lists the workloads. It must not word an Action or a reason: `report` does.

use std::cmp::Ordering;

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    PageFrame, PageParameters, actions,
    parameters::{MAIN_LIST, ServedPage},
    parts::{PageRow, address, hours, linked_name, percent, row_id, table},
    period_form::PeriodForm,
    text::{figures, prose},
    usage, workload,
};
use crate::{
    advisor::SearchResult,
    model::{Site, action::ActionKind, codes::Verdict, display::show_count},
    report::{
        action::{by_importance, title},
        lead::Counted,
        reasons,
    },
    tuning::TrackRecord,
    usage::{By, DecidedWorkload, Usage, period_of},
};

const SHOW: [(&str, &str); 11] = [
    ("", "all"),
    ("action", "any but keep"),
    ("risk", "at risk"),
    ("idle", "to release or drop"),
    ("shrink", "to move"),
    ("try", "to measure"),
    ("keep", "to keep"),
    ("unread", "no activity recorded"),
    ("moved", "moved"),
    ("unsizable", "not sizable"),
    ("unknown", "profile not known"),
];
const KINDS: [(&str, &str); 6] = [
    ("", "all"),
    ("batch", "batch"),
    ("session", "session"),
    ("service", "service"),
    ("distributed", "distributed"),
    ("system", "system"),
];
const SORT: [(&str, &str); 5] = [
    ("", "at risk first"),
    ("savable", "savable"),
    ("held", "held"),
    ("busy", "least busy"),
    ("name", "name"),
];

/// The address of the list of the workloads that a sentence counts, in the period of the page that was `given`.
pub(super) fn address_of_rows(counted: Counted, given: &PageParameters) -> String {
    let show = match counted {
        Counted::WithAction => "action",
        Counted::AtRisk => "risk",
        Counted::Unread => "unread",
        Counted::OfUnknownProfile => "unknown",
    };
    let parameters = given.pairs(&["since", "until"]).chain([("show", show)]);
    format!("{}#{MAIN_LIST}", address("./", parameters))
}

/// Whether a workload passes the filter by Action. An unknown filter lets all pass.
fn is_shown(decided: &DecidedWorkload, show: Option<&str>) -> bool {
    let advice = decided.advice();
    let kind = decided.action.kind;
    match show {
        Some("action") => Counted::WithAction.includes(decided),
        Some("risk") => Counted::AtRisk.includes(decided),
        Some("unread") => Counted::Unread.includes(decided),
        Some("unknown") => Counted::OfUnknownProfile.includes(decided),
        Some("idle") => kind.gives_gpus_up(),
        Some("shrink") => matches!(kind, ActionKind::Move | ActionKind::MoveAfterRecut),
        Some("try") => kind == ActionKind::Measure,
        Some("keep") => kind == ActionKind::Keep,
        Some("moved") => decided.hours.saved.is_some(),
        Some("unsizable") => advice.verdict == Verdict::Unsizable,
        _ => true,
    }
}

/// The order that `sort` names, or else by importance. A workload whose figure is not known comes last.
fn order(a: &DecidedWorkload, b: &DecidedWorkload, sort: Option<&str>) -> Ordering {
    let largest = |read: fn(&DecidedWorkload) -> Option<f64>| {
        read(b)
            .unwrap_or(f64::MIN)
            .total_cmp(&read(a).unwrap_or(f64::MIN))
    };
    match sort {
        Some("savable") => largest(|decided| decided.freed()),
        Some("held") => largest(|decided| decided.hours.all),
        Some("busy") => largest(|decided| Some(-decided.advice().activity?)),
        Some("name") => a.advice().workload.cmp(&b.advice().workload),
        _ => by_importance(a, b),
    }
}

fn track_records(all: &[DecidedWorkload]) -> Markup {
    html! {
        @for (model, record) in TrackRecord::by_model(all.iter().map(DecidedWorkload::advice)) {
            p { small { (prose(&record.sentence(&model))) } }
        }
    }
}

fn list(
    shown: &[&DecidedWorkload],
    link: impl Fn(usize, &DecidedWorkload) -> Option<String>,
) -> Markup {
    let rows = shown.iter().enumerate().map(|(at, decided)| {
        let advice = decided.advice();
        let cells = vec![
            html! {
                (linked_name(&advice.workload, link(at, decided)))
                br; small { (advice.kind.name()) " on " (figures(&advice.gpu)) }
            },
            figures(&advice.current_profile),
            html! { span.verdict.(advice.verdict.name()) { (figures(&title(decided))) } },
            figures(&hours(decided.hours.all)),
            figures(&percent(advice.activity)),
            figures(&hours(decided.freed())),
            html! { small { (prose(&reasons::in_one_line(decided))) } },
        ];
        PageRow::plain(cells).with_id(row_id(&[&advice.workload, &advice.gpu]))
    });
    table(
        &[
            "Workload", "Now", "Action", "Held#", "Busy#", "Savable#", "Why",
        ],
        rows,
    )
}

/// Whether a workload passes every filter of the form. `found` is None if nothing was searched for.
fn is_listed(
    decided: &DecidedWorkload,
    found: Option<&SearchResult>,
    given: &PageParameters,
) -> bool {
    let advice = decided.advice();
    let is_found = found.is_none_or(|found| found.workloads.contains(&advice.workload));
    let is_of_kind = given
        .get("kind")
        .is_none_or(|kind| kind == advice.kind.name());
    is_found && is_of_kind && is_shown(decided, given.get("show")) && !decided.is_outside()
}

/// The period has fields only for a reader who came with one, from the usage page.
fn form(period: &PeriodForm, given: &PageParameters) -> Markup {
    html! {
        form role="search" action={ "./#" (MAIN_LIST) } {
            label { "Name, or a job's id" input type="search" name="search" value=[given.get("search")]; }
            (given.choice("show", "Action", &SHOW))
            (given.choice("kind", "Kind", &KINDS))
            (given.choice("sort", "Sort by", &SORT))
            @if period.is_filled() { (period.fields()) }
            button { "Show" }
        }
    }
}

/// A reader who asked for anything gets the list alone, so that the answer comes first. `found` is None if nothing was
/// searched for.
pub(crate) fn body(
    all: &[DecidedWorkload],
    found: Option<&SearchResult>,
    period: &PeriodForm,
    given: &PageParameters,
) -> Markup {
    let page = ServedPage {
        address: "./",
        given,
    };
    let listed = all
        .iter()
        .filter(|decided| is_listed(decided, found, given))
        .sorted_by(|a, b| order(a, b, given.get("sort")))
        .collect_vec();
    let (shown, pages) = given.page(MAIN_LIST, &listed);
    let link = |_, decided: &DecidedWorkload| {
        Some(given.to_workload_from_row("./", &decided.advice().workload, &decided.advice().gpu))
    };
    html! {
        h1 { "Workloads" }
        @if !given.has_any() {
            (actions::list(all, Some(page)))
            (usage::tiles(&Usage::of(all, By::Kind)))
            (track_records(all))
        }
        (form(period, given))
        section.card.list id=[period.id_of_answer()] {
            @if given.has_any() {
                p role="status" {
                    @if listed.is_empty() {
                        "No workload or job matches. "
                    } @else {
                        (figures(&format!("{} of {}, with the hours{}. ", show_count(listed.len(), "workload"), all.len(), period_in_words(all))))
                    }
                    a href="./" { "Show all" }
                }
            }
            @if let Some(found) = found { (actions::jobs(found, all, page)) }
            @if !shown.is_empty() { (list(shown, link)) }
            (pages)
        }
    }
}

fn period_in_words(all: &[DecidedWorkload]) -> String {
    let phrase = period_of(all).named().phrase();
    if phrase.is_empty() {
        return " of all their runs".into();
    }
    phrase
}

/// One file that needs no server. `remark` says which workloads it leaves out.
pub(crate) fn standalone(all: &[DecidedWorkload], remark: Option<&str>, site: &Site) -> Markup {
    /// More curves than this would make a file too large to send.
    const MOST_DETAILED: usize = 200;
    let ordered = all.iter().sorted_by(|a, b| order(a, b, None)).collect_vec();
    let period = period_of(all).named().phrase();
    let link_to_detail = |place: usize, _: &DecidedWorkload| {
        if place < MOST_DETAILED {
            Some(format!("#w{place}"))
        } else {
            None
        }
    };
    let body = html! {
        h1 { "GPU right-sizing" }
        @if let Some(remark) = remark { p { (remark) } }
        @if ordered.len() != 1 {
            (actions::list(all, None)) (track_records(all))
            section.card { (list(&ordered, link_to_detail)) }
        }
        @for (at, decided) in ordered.iter().take(MOST_DETAILED).enumerate() {
            section id={ "w" (at) } { (workload::section(decided, &period, None)) }
        }
    };
    PageFrame::alone("GPU right-sizing", site).around(&body)
}
