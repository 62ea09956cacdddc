//! The note to an owner, as HTML. It must not know what the note says, which is up to `report`.

use maud::{DOCTYPE, Markup, html};

use crate::report::note::NotePart;

/// The styles are inline, because mail programs drop any others.
pub(crate) fn body(parts: &[NotePart]) -> Markup {
    html! {
        @for part in parts {
            @match part {
                NotePart::Heading(text) => h3 { (text) },
                NotePart::Text(text) => p { (text) },
                NotePart::List(items) => p { @for item in items { strong { (item) } br; } },
                NotePart::Line(text) => pre style="padding: 8px; border: 1px solid #8884; white-space: pre-wrap" { (text) },
            }
        }
    }
}

pub(crate) fn standalone(parts: &[NotePart]) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { "Your use of the GPUs" } }
            body style="font-family: sans-serif; max-width: 42em" { (body(parts)) }
        }
    }
}
