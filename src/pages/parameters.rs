//! A page's query parameters, and the links and controls that keep them.
//!
//! This module knows only `page` and `back`. What the other parameters mean is up to each page.

use maud::{Markup, html};

use super::parts::address;

const ROWS_PER_PAGE: usize = 100;
/// How the address of each list begins. `back` may lead only to these, so that no link can be made to lead elsewhere.
const LISTS: [&str; 3] = ["./?", "usage.html?", "plan.html?"];

/// A page's query parameters, as names and values in the order in which they were given.
pub(crate) struct PageParameters(pub Vec<(String, String)>);

impl PageParameters {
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
            .filter(|(other, _)| *other != name && *other != "page");
        address("", others.chain([(name, value)]))
    }

    /// The address of this `page` as it is now filtered, for the way back to it.
    pub(super) fn here(&self, page: &str) -> String {
        address(page, self.all_with_a_value())
    }

    /// The address of a workload's page, which leads back to `from_page`. An empty `workload` or `gpu` is left out.
    pub(super) fn to_workload(&self, from_page: &str, workload: &str, gpu: &str) -> String {
        let back = self.here(from_page);
        let parameters = [("workload", workload), ("gpu", gpu), ("back", &back)];
        address(
            "workload",
            parameters
                .into_iter()
                .filter(|(_, value)| !value.is_empty()),
        )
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

    /// The rows of `all` that are on the page asked for, and the links to the other pages. A `page` that is missing or
    /// is no number means the first, and one beyond the end means the last.
    pub(super) fn page<'a, T>(&self, all: &'a [T]) -> (&'a [T], Markup) {
        let pages = all.len().div_ceil(ROWS_PER_PAGE).max(1);
        let asked_for = self.get("page").and_then(|text| text.parse().ok());
        let page = asked_for.unwrap_or(1).clamp(1, pages);
        let rows = all.chunks(ROWS_PER_PAGE).nth(page - 1).unwrap_or_default();
        (rows, self.page_links(page, pages))
    }

    fn page_links(&self, page: usize, pages: usize) -> Markup {
        let address_of = |page: usize| self.with("page", &page.to_string());
        html! {
            @if pages > 1 {
                nav.pages aria-label="Pages" {
                    @if page > 1 { a href=(address_of(page - 1)) { "Previous" } }
                    span { "Page " (page) " of " (pages) }
                    @if page < pages { a href=(address_of(page + 1)) { "Next" } }
                }
            }
        }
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
