//! The pieces that several pages are made of. No piece knows which page it is on.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    ServerCommands, ShellFlag,
    text::{figures, prose},
};
pub(super) use crate::model::display::sentence;
use crate::model::{
    display::{show_hours, show_percent, show_time},
    period::minute_of,
    request::Request,
};

/// The script of a copy button. `execCommand` works without HTTPS, which the clipboard's newer interface does not.
pub(super) const COPY: &str = "getSelection().selectAllChildren(this.previousElementSibling);document.execCommand('copy');this.textContent='Copied';setTimeout(()=>this.textContent='Copy',2000)";

/// A link to `path` with these parameters. The link is relative, so that it holds behind a proxy's path prefix.
pub(super) fn address<'a>(
    path: &str,
    parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    format!(
        "{path}?{}",
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .finish()
    )
}

/// One row of a [`table`].
pub(super) struct PageRow {
    pub cells: Vec<Markup>,
    /// Whether the row stands out, as that of the advised size does.
    pub is_chosen: bool,
    /// From [`row_id`], for a row that a link can lead back to.
    pub id: Option<String>,
}

/// The id of the row about these names. It stays the same wherever the row is in its list.
pub(super) fn row_id(names: &[&str]) -> String {
    format!(
        "row-{:x}",
        xxhash_rust::xxh3::xxh3_64(names.join("\n").as_bytes())
    )
}

impl PageRow {
    /// A row that does not stand out.
    pub fn plain(cells: Vec<Markup>) -> Self {
        Self {
            cells,
            is_chosen: false,
            id: None,
        }
    }

    pub fn chosen_if(self, is_chosen: bool) -> Self {
        Self { is_chosen, ..self }
    }

    pub fn with_id(self, id: String) -> Self {
        Self {
            id: Some(id),
            ..self
        }
    }
}

/// A table whose rows become cards where it would not fit. A heading that ends in `#` is of numbers.
pub(super) fn table(headings: &[&str], rows: impl Iterator<Item = PageRow>) -> Markup {
    table_with_total(headings, rows, None)
}

/// A [`table`], with a last row that adds up the others.
pub(super) fn table_with_total(
    headings: &[&str],
    rows: impl Iterator<Item = PageRow>,
    total: Option<Vec<Markup>>,
) -> Markup {
    const MOST_COLUMNS_OF_NARROW: usize = 6;
    html! {
        div.table.wide[headings.len() > MOST_COLUMNS_OF_NARROW] {
            table {
                thead {
                    tr {
                        @for heading in headings {
                            th.number[is_of_numbers(heading)] scope="col" { (heading_text(heading)) }
                        }
                    }
                }
                tbody {
                    @for row in rows {
                        tr.chosen[row.is_chosen] id=[row.id] { (table_cells(headings, &row.cells)) }
                    }
                }
                @if let Some(total) = total { tfoot { tr.chosen { (table_cells(headings, &total)) } } }
            }
        }
    }
}

fn is_of_numbers(heading: &str) -> bool {
    heading.ends_with('#')
}

fn heading_text(heading: &str) -> &str {
    heading.trim_end_matches('#')
}

/// One row's cells. A cell with no heading is left out.
fn table_cells(headings: &[&str], cells: &[Markup]) -> Markup {
    html! {
        @for (index, (heading, cell)) in headings.iter().zip(cells).enumerate() {
            // In a card the first cell is the title, and each other cell is labelled.
            @let label = if index == 0 { None } else { Some(heading_text(heading)) };
            td.number[is_of_numbers(heading)] data-label=[label] { (cell) }
        }
    }
}

/// A row of cells that have only text.
pub(super) fn cells<const N: usize>(texts: [String; N]) -> Vec<Markup> {
    texts.map(|text| figures(&text)).into()
}

/// A name that a user chose. It may break anywhere, since it may be longer than a line.
pub(super) fn name(text: &str) -> Markup {
    html! { span.name { (text) } }
}

/// A [`name`], which is a link if there is an `address`.
pub(super) fn linked_name(text: &str, address: Option<String>) -> Markup {
    match address {
        Some(address) => html! { a.name href=(address) { (text) } },
        None => name(text),
    }
}

/// Epoch milliseconds to the minute, as in `2026-03-02 14:05 UTC`.
pub(super) fn minute(millis: i64) -> String {
    format!("{} UTC", minute_of(&show_time(millis)))
}

/// A part as a percentage, or a dash if it is unknown.
pub(super) fn percent(part: Option<f64>) -> String {
    part.map_or("–".into(), show_percent)
}

/// `5,791 GPU-hours` or `13 GPU-min`, or a dash if the hours are unknown.
pub(super) fn hours(hours: Option<f64>) -> String {
    let Some(hours) = hours else {
        return "–".into();
    };
    let amount = show_hours(hours);
    match amount.strip_suffix(" min") {
        Some(minutes) => format!("{minutes} GPU-min"),
        None if amount == "1" => "1 GPU-hour".into(),
        None => format!("{amount} GPU-hours"),
    }
}

/// A button that copies the element before it.
pub(super) fn copy_button() -> Markup {
    html! { button.copy type="button" onclick=(COPY) { "Copy" } }
}

/// Text with a button that copies it.
pub(super) fn to_copy(text: &str) -> Markup {
    html! { div.line { pre { (text) } (copy_button()) } }
}

/// How to give the server some more flags.
pub(super) fn restart(commands: &ServerCommands, flags: &[ShellFlag]) -> Markup {
    let variables = flags
        .iter()
        .map(|flag| format!("`{}`", flag.variable()))
        .unique()
        .join(" and ");
    html! {
        p { "Stop this server, and start it with:" }
        (to_copy(&commands.serve_with(flags)))
        p.caption {
            @if commands.flags.iter().any(ShellFlag::is_secret) {
                "First set each variable that the command names. This page leaves out whatever may hold a password. "
            }
            (prose(&format!("For a service, add what is new to {variables} in the service's environment instead. ")))
            (prose("A file then needs its full path, in a folder that the service can read, such as `/etc/migtune`."))
        }
    }
}

/// A `cause`, which lacks its capital and its full stop, as a sentence that stands out.
pub(super) fn alert(cause: &str) -> Markup {
    html! { p.banner role="alert" { (prose(&sentence(cause))) } }
}

/// A link that downloads `text`. The link holds the text itself, so the file is what the page shows, whatever has
/// changed since.
pub(super) fn download(file: &str, text: &str) -> Markup {
    let encoded: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    html! { a href={ "data:text/plain;charset=utf-8," (encoded.replace('+', "%20")) } download=(file) { "Download" } }
}

/// A scheduler's request to copy, under the tool's name and the note.
pub(super) fn to_paste(request: &Request) -> Markup {
    html! { p.caption { strong { (request.tool) } " · " (prose(&request.note)) } (to_copy(&request.text)) }
}

/// One large figure. Whatever follows the number in `figure`, such as its unit, is set small.
pub(super) fn tile(label: &str, figure: &str, detail: &str) -> Markup {
    let (number, unit) = match figure.split_once(' ') {
        Some((number, unit)) if number.contains(char::is_numeric) => (number, Some(unit)),
        _ => (figure, None),
    };
    html! {
        div.tile {
            span.label { (label) }
            strong { (number) @if let Some(unit) = unit { " " small.figure { (unit) } } }
            small { (figures(detail)) }
        }
    }
}
