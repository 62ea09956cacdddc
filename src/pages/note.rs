//! The note to an owner.

use maud::{DOCTYPE, Markup, html};

use crate::report::note::Part;

/// Its styles are inline, because mail programs drop any others.
pub(crate) fn body(parts: &[Part]) -> Markup {
    html! {
        @for part in parts {
            @match part {
                Part::Heading(text) => h3 { (text) },
                Part::Text(text) => p { (text) },
                Part::List(items) => p { @for item in items { strong { (item) } br; } },
                Part::Line(text) => pre style="padding: 8px; border: 1px solid #8884; white-space: pre-wrap" { (text) },
            }
        }
    }
}

pub(crate) fn standalone(parts: &[Part]) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { "Your use of the GPUs" } }
            body style="font-family: sans-serif; max-width: 42em" { (body(parts)) }
        }
    }
}
