//! The pieces that several pages are made of.

use maud::{Markup, html};

use crate::model::request::Request;

const PER_PAGE: usize = 100;
/// It works without HTTPS, which the clipboard's newer interface does not.
pub(super) const COPY: &str = "getSelection().selectAllChildren(this.previousElementSibling);document.execCommand('copy');this.textContent='Copied'";

/// A page's query parameters.
pub(crate) struct Given(pub Vec<(String, String)>);

/// Relative, so that it holds behind a proxy's path prefix.
pub(super) fn address<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!("{path}?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish())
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
        self.pairs(names).map(|(name, value)| (name.into(), value.into())).collect()
    }

    pub(super) fn pairs<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
        names.iter().filter_map(|name| Some((*name, self.get(name)?)))
    }

    /// The same page with one parameter changed, from the start of its list.
    pub(super) fn with(&self, name: &str, value: &str) -> String {
        let others = self.0.iter().filter(|(key, text)| key != name && key != "page" && !text.is_empty());
        address("", others.map(|(key, text)| (key.as_str(), text.as_str())).chain([(name, value)]))
    }

    /// The page of `all` that is asked for, and the links to the others.
    pub(super) fn page<'a, T>(&self, all: &'a [T]) -> (&'a [T], Markup) {
        let pages = all.len().div_ceil(PER_PAGE).max(1);
        let page = self.get("page").and_then(|text| text.parse().ok()).unwrap_or(1).clamp(1, pages);
        let links = html! {
            @if pages > 1 {
                nav.pages aria-label="Pages" {
                    @if page > 1 { a href=(self.with("page", &(page - 1).to_string())) { "Previous" } }
                    span { "Page " (page) " of " (pages) }
                    @if page < pages { a href=(self.with("page", &(page + 1).to_string())) { "Next" } }
                }
            }
        };
        (all.chunks(PER_PAGE).nth(page - 1).unwrap_or_default(), links)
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

pub(super) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let first: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}.", letters.as_str())
}

/// A table whose rows become cards on a phone. Each row has its cells, and whether it is the chosen one. A heading that
/// ends in `#` is of numbers.
pub(super) fn table(headings: &[&str], rows: impl Iterator<Item = (Vec<Markup>, bool)>) -> Markup {
    let (is_number, text) = (|at: usize| headings[at].ends_with('#'), |at: usize| headings[at].trim_end_matches('#'));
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
    part.map_or("–".into(), |part| format!("{:.0}%", 100.0 * part))
}

pub(super) fn to_copy(text: &str) -> Markup {
    html! { div.line { pre { (text) } button.copy type="button" onclick=(COPY) { "Copy" } } }
}

pub(super) fn to_paste(request: &Request) -> Markup {
    html! { p.caption { strong { (request.tool) } " · " (request.note.replace('`', "")) } (to_copy(&request.text)) }
}

/// One large figure.
pub(super) fn tile(label: &str, figure: &str, detail: &str) -> Markup {
    html! { div.tile { span { (label) } strong { (figure) } small { (detail) } } }
}
