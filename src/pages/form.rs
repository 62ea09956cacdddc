//! A form's text fields, with what was typed and what is wrong with it. It does not know what a field means.

use maud::{Markup, html};

use super::{PageParameters, text::prose};

/// One input of a form.
pub(super) struct TextField {
    /// The query parameter.
    pub name: &'static str,
    pub label: &'static str,
    pub example: &'static str,
    /// What to say of a value that cannot be read.
    pub hint: &'static str,
}

impl TextField {
    /// The field, with the value that it was given. A `mistake` stands above it, and brings it into view.
    pub fn show(&self, given: &PageParameters, mistake: Option<&str>) -> Markup {
        html! {
            label.wide[mistake.is_some()] {
                (self.label)
                input name=(self.name) placeholder={ "e.g. " (self.example) } value=[given.get(self.name)]
                    aria-invalid=[mistake.map(|_| "true")] autofocus[mistake.is_some()];
                @if let Some(mistake) = mistake { span.mistake role="alert" { (prose(mistake)) } }
            }
        }
    }

    /// The field, with its hint if it is among the `wrong` ones.
    pub fn show_checked(&self, given: &PageParameters, wrong: &[&str]) -> Markup {
        self.show(given, wrong.contains(&self.name).then_some(self.hint))
    }
}
