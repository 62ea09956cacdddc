//! A page's query parameters, and the links and controls that keep them.
//!
//! This module knows only `page`, `fresh` and `back`. What the other parameters mean is up to each page.

use maud::{Markup, html};

use super::parts::{address, linked_name, row_id};

const ROWS_PER_PAGE: usize = 100;
/// The id of a page's main list.
pub(super) const MAIN_LIST: &str = "list";
/// How the address of each list begins. `back` may lead only to these, so that no link can be made to lead elsewhere.
const LISTS: [&str; 4] = ["./?", "usage.html?", "plan.html?", "policy.html?"];

/// A page's query parameters, as names and values in the order in which they were given.
#[derive(Clone)]
pub(crate) struct PageParameters(pub Vec<(String, String)>);

/// An empty `gpu` is left out, and the page then has every model.
fn workload_address(workload: &str, gpu: &str, back: &str) -> String {
    let parameters = [("workload", workload), ("gpu", gpu), ("back", back)];
    address(
        "workload",
        parameters
            .into_iter()
            .filter(|(_, value)| !value.is_empty()),
    )
}

impl PageParameters {
    /// The parameters of an address such as `plan.html?moves=all#list`.
    pub fn of_address(address: &str) -> Self {
        let query = address.split(['?', '#']).nth(1).unwrap_or_default();
        Self(
            url::form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn all_with_a_value(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all().filter(|(_, value)| !value.is_empty())
    }

    /// The first value of a parameter. None if the parameter is missing or blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.all().find(|(given, _)| *given == name)?;
        if value.trim().is_empty() {
            None
        } else {
            Some(value)
        }
    }

    /// Whether any parameter has a value.
    pub(super) fn has_any(&self) -> bool {
        self.all_with_a_value().next().is_some()
    }

    /// Returns [`Self::pairs`] as an owned list.
    pub fn only(&self, names: &[&str]) -> Vec<(String, String)> {
        self.pairs(names)
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// Each of `names` that has a value, with that value.
    pub(super) fn pairs<'a>(
        &'a self,
        names: &'a [&str],
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        names
            .iter()
            .filter_map(|name| Some((*name, self.get(name)?)))
    }

    /// The address of the same page with one parameter changed, from the start of its list.
    pub(super) fn with(&self, name: &str, value: &str) -> String {
        let others = self
            .all_with_a_value()
            .filter(|(other, _)| ![name, "page", "fresh"].contains(other));
        address("", others.chain([(name, value)]))
    }

    /// The address of this `page` as it is now filtered, for the way back to it.
    pub(super) fn here(&self, page: &str) -> String {
        address(
            page,
            self.all_with_a_value().filter(|(name, _)| *name != "fresh"),
        )
    }

    /// The address of a workload's page, which leads back to this `page`.
    pub(super) fn to_workload(&self, page: &str, workload: &str, gpu: &str) -> String {
        workload_address(workload, gpu, &self.here(page))
    }

    /// The address of a workload's page, which leads back to the workload's own row on this `page`.
    pub(super) fn to_workload_from_row(&self, page: &str, workload: &str, gpu: &str) -> String {
        let back = format!("{}#{}", self.here(page), row_id(&[workload, gpu]));
        workload_address(workload, gpu, &back)
    }

    /// The address of the list that the reader came from. None if `back` is missing, or is not one of [`LISTS`].
    pub fn back(&self) -> Option<&str> {
        let back = self.get("back")?;
        let is_a_list = LISTS.iter().any(|list| back.starts_with(list));
        is_a_list.then_some(back)
    }

    /// A link to the list that the reader came from, or else to `otherwise`.
    pub fn way_back(&self, otherwise: &str) -> Markup {
        html! { nav.back { a href=(self.back().unwrap_or(otherwise)) { "← Back to the list" } } }
    }

    /// The rows of `all` that are on the page asked for, and the links to the other pages. Each link leads to the
    /// element with the id `list`, and its parameter is `list`'s own, so that one page can have several lists.
    ///
    /// A page that is missing or is no number means the first, and one beyond the end means the last.
    pub(super) fn page<'a, T>(&self, list: &str, all: &'a [T]) -> (&'a [T], Markup) {
        let parameter = if list == MAIN_LIST {
            "page".into()
        } else {
            format!("{list}_page")
        };
        let pages = all.len().div_ceil(ROWS_PER_PAGE).max(1);
        let asked_for = self.get(&parameter).and_then(|text| text.parse().ok());
        let page = asked_for.unwrap_or(1).clamp(1, pages);
        let rows = all.chunks(ROWS_PER_PAGE).nth(page - 1).unwrap_or_default();
        let address_of =
            |page: usize| format!("{}#{list}", self.with(&parameter, &page.to_string()));
        let links = html! {
            @if pages > 1 {
                nav.pages aria-label="Pages" {
                    @if page > 1 { a href=(address_of(page - 1)) { "Previous" } }
                    span { "Page " (page) " of " (pages) }
                    @if page < pages { a href=(address_of(page + 1)) { "Next" } }
                }
            }
        };
        (rows, links)
    }

    /// A drop-down list for the parameter `name`. Each option is a value and the text that is shown for it.
    pub(super) fn choice(&self, name: &str, label: &str, options: &[(&str, &str)]) -> Markup {
        html! {
            label {
                (label)
                select name=(name) {
                    @for (value, text) in options {
                        option value=(value) selected[self.get(name) == Some(value)] { (text) }
                    }
                }
            }
        }
    }
}

/// The served page that something is drawn on. A file that stands alone has none, and so has no links.
#[derive(Clone, Copy)]
pub(super) struct ServedPage<'a> {
    pub address: &'a str,
    pub given: &'a PageParameters,
}

impl ServedPage<'_> {
    /// As [`PageParameters::page`]. A file that stands alone has all the rows.
    pub fn rows<'a, T>(page: Option<Self>, list: &str, all: &'a [T]) -> (&'a [T], Markup) {
        match page {
            Some(page) => page.given.page(list, all),
            None => (all, html! {}),
        }
    }

    /// A workload's name, as a link to the workload's own page. A file that stands alone has only the name.
    pub fn workload_link(page: Option<Self>, workload: &str, gpu: &str) -> Markup {
        let address = page.map(|page| page.given.to_workload(page.address, workload, gpu));
        linked_name(workload, address)
    }
}
