//! The pieces that several pages are made of. No piece knows which page it is on.

use maud::{Markup, html};

pub(super) use crate::model::display::sentence;
use crate::model::{
    display::{show_hours, show_percent},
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
}

impl PageRow {
    /// A row that does not stand out.
    pub fn plain(cells: Vec<Markup>) -> Self {
        Self {
            cells,
            is_chosen: false,
        }
    }
}

/// A table whose rows become cards on a phone. A heading that ends in `#` is of numbers.
pub(super) fn table(headings: &[&str], rows: impl Iterator<Item = PageRow>) -> Markup {
    html! {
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
                    tr.chosen[row.is_chosen] { (table_cells(headings, &row.cells)) }
                }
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
            @let is_first = index == 0;
            @let is_last = index + 1 == headings.len();
            // On a phone the first cell is the card's title, and each other cell is labelled.
            @let label = if is_first { None } else { Some(heading_text(heading)) };
            td.number[is_of_numbers(heading)].tight[!is_first && !is_last] data-label=[label] { (cell) }
        }
    }
}

/// A row of cells that have only text.
pub(super) fn cells<const N: usize>(texts: [String; N]) -> Vec<Markup> {
    texts.map(|text| html! { (text) }).into()
}

/// A number, or a dash if it is unknown.
pub(super) fn or_dash(number: Option<f64>) -> String {
    number.map_or("–".into(), crate::model::display::show_number)
}

/// A part as a percentage, or a dash if it is unknown.
pub(super) fn percent(part: Option<f64>) -> String {
    part.map_or("–".into(), show_percent)
}

/// Hours for a column, or a dash if they are unknown.
pub(super) fn hours(hours: Option<f64>) -> String {
    hours.map_or("–".into(), show_hours)
}

/// Text with a button that copies it.
pub(super) fn to_copy(text: &str) -> Markup {
    html! { div.line { pre { (text) } button.copy type="button" onclick=(COPY) { "Copy" } } }
}

/// A link that downloads `text`. The link holds the text itself, so the file is what the page shows, whatever has
/// changed since.
pub(super) fn download(file: &str, text: &str) -> Markup {
    let encoded: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    html! { a href={ "data:text/plain;charset=utf-8," (encoded.replace('+', "%20")) } download=(file) { "Download" } }
}

/// Says that a table has only the first `most` of `count` rows.
pub(super) fn cut_short(most: usize, count: usize) -> Markup {
    html! { @if count > most { p.caption { "These are the first " (most) " of " (count) ". The JSON of /usage has them all." } } }
}

/// A scheduler's request to copy, under the tool's name and the note.
pub(super) fn to_paste(request: &Request) -> Markup {
    html! { p.caption { strong { (request.tool) } " · " (request.note.replace('`', "")) } (to_copy(&request.text)) }
}

/// One large figure.
pub(super) fn tile(label: &str, figure: &str, detail: &str) -> Markup {
    html! { div.tile { span { (label) } strong { (figure) } small { (detail) } } }
}
