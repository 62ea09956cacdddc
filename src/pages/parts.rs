//! The pieces that several pages are made of.

use maud::{Markup, html};

pub(super) use crate::model::display::sentence;
use crate::model::{
    display::{show_hours, show_percent},
    request::Request,
};

const PER_PAGE: usize = 100;
/// It works without HTTPS, which the clipboard's newer interface does not.
pub(super) const COPY: &str = "getSelection().selectAllChildren(this.previousElementSibling);document.execCommand('copy');this.textContent='Copied';setTimeout(()=>this.textContent='Copy',2000)";

/// A page's query parameters.
pub(crate) struct Given(pub Vec<(String, String)>);

/// Relative, so that it holds behind a proxy's path prefix.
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

impl Given {
    /// None for one that is left empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
            .filter(|value| !value.trim().is_empty())
    }

    pub fn only(&self, names: &[&str]) -> Vec<(String, String)> {
        self.pairs(names)
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    pub(super) fn pairs<'a>(
        &'a self,
        names: &'a [&str],
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        names
            .iter()
            .filter_map(|name| Some((*name, self.get(name)?)))
    }

    /// The same page with one parameter changed, from the start of its list.
    pub(super) fn with(&self, name: &str, value: &str) -> String {
        let others = self
            .0
            .iter()
            .filter(|(key, text)| key != name && key != "page" && !text.is_empty());
        address(
            "",
            others
                .map(|(key, text)| (key.as_str(), text.as_str()))
                .chain([(name, value)]),
        )
    }

    /// The address of this `page` as it is now filtered, for the way back to it.
    pub(super) fn here(&self, page: &str) -> String {
        address(
            page,
            self.0
                .iter()
                .map(|(key, text)| (key.as_str(), text.as_str()))
                .filter(|(_, text)| !text.is_empty()),
        )
    }

    pub(super) fn to_workload(&self, from_page: &str, workload: &str, gpu: &str) -> String {
        let (back, named) = (self.here(from_page), [("workload", workload), ("gpu", gpu)]);
        address(
            "workload",
            named
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .chain([("back", back.as_str())]),
        )
    }

    /// The list that the reader came from. Only one of these pages will do, so that no link can lead elsewhere.
    pub fn back(&self) -> Option<&str> {
        self.get("back").filter(|back| {
            ["./?", "usage.html?", "plan.html?"]
                .iter()
                .any(|page| back.starts_with(page))
        })
    }

    pub fn way_back(&self, otherwise: &str) -> Markup {
        html! { nav.back { a href=(self.back().unwrap_or(otherwise)) { "← Back to the list" } } }
    }

    /// The page of `all` that is asked for, and the links to the others.
    pub(super) fn page<'a, T>(&self, all: &'a [T]) -> (&'a [T], Markup) {
        let pages = all.len().div_ceil(PER_PAGE).max(1);
        let page = self
            .get("page")
            .and_then(|text| text.parse().ok())
            .unwrap_or(1)
            .clamp(1, pages);
        let links = html! {
            @if pages > 1 {
                nav.pages aria-label="Pages" {
                    @if page > 1 { a href=(self.with("page", &(page - 1).to_string())) { "Previous" } }
                    span { "Page " (page) " of " (pages) }
                    @if page < pages { a href=(self.with("page", &(page + 1).to_string())) { "Next" } }
                }
            }
        };
        (
            all.chunks(PER_PAGE).nth(page - 1).unwrap_or_default(),
            links,
        )
    }

    /// A list to choose from, of values and their labels.
    pub(super) fn choice(&self, name: &str, label: &str, options: &[(&str, &str)]) -> Markup {
        html! {
            label { (label) select name=(name) {
                @for (value, text) in options { option value=(value) selected[self.get(name) == Some(value)] { (text) } }
            } }
        }
    }
}

/// A table whose rows become cards on a phone. Each row has its cells, and whether it is the chosen one. A heading that
/// ends in `#` is of numbers.
pub(super) fn table(headings: &[&str], rows: impl Iterator<Item = (Vec<Markup>, bool)>) -> Markup {
    let (is_number, text) = (
        |at: usize| headings[at].ends_with('#'),
        |at: usize| headings[at].trim_end_matches('#'),
    );
    html! {
        table {
            thead { tr { @for at in 0..headings.len() { th.number[is_number(at)] scope="col" { (text(at)) } } } }
            tbody {
                @for (cells, chosen) in rows {
                    tr.chosen[chosen] {
                        @for (at, cell) in cells.iter().enumerate().take(headings.len()) {
                            td.number[is_number(at)].tight[at > 0 && at + 1 < headings.len()] data-label=[(at > 0).then(|| text(at))] { (cell) }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn cells<const N: usize>(texts: [String; N]) -> Vec<Markup> {
    texts.map(|text| html! { (text) }).into()
}

pub(super) fn or_dash(number: Option<f64>) -> String {
    number.map_or("–".into(), crate::model::display::show_number)
}

pub(super) fn percent(part: Option<f64>) -> String {
    part.map_or("–".into(), show_percent)
}

pub(super) fn hours(hours: Option<f64>) -> String {
    hours.map_or("–".into(), show_hours)
}

pub(super) fn to_copy(text: &str) -> Markup {
    html! { div.line { pre { (text) } button.copy type="button" onclick=(COPY) { "Copy" } } }
}

/// The link holds the text itself, so the file is what the page shows, whatever has changed since.
pub(super) fn download(file: &str, text: &str) -> Markup {
    let encoded: String = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    html! { a href={ "data:text/plain;charset=utf-8," (encoded.replace('+', "%20")) } download=(file) { "Download" } }
}

/// Says that a table has only the first `most` of `count` rows.
pub(super) fn cut_short(most: usize, count: usize) -> Markup {
    html! { @if count > most { p.caption { "These are the first " (most) " of " (count) ". The JSON of /usage has them all." } } }
}

pub(super) fn to_paste(request: &Request) -> Markup {
    html! { p.caption { strong { (request.tool) } " · " (request.note.replace('`', "")) } (to_copy(&request.text)) }
}

/// One large figure.
pub(super) fn tile(label: &str, figure: &str, detail: &str) -> Markup {
    html! { div.tile { span { (label) } strong { (figure) } small { (detail) } } }
}
