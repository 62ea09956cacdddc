//! The note to an owner, as HTML. It must not know what the note says, which is up to `report`.

use maud::{DOCTYPE, Markup, html};

use super::{
    PageParameters,
    parts::{copy_button, download, name},
    text::{figures, prose},
};
use crate::report::note::{NotePart, as_text};

/// The styles are inline, because mail programs drop any others.
fn note(parts: &[NotePart]) -> Markup {
    html! {
        @for part in parts {
            @match part {
                NotePart::Heading(text) => h3 { (figures(text)) },
                NotePart::Text(text) => p { (prose(text)) },
                NotePart::List(items) => p { @for item in items { strong { (figures(item)) } br; } },
                NotePart::Line(text) => pre style="padding: 8px; border: 1px solid #8884; white-space: pre-wrap" { (text) },
            }
        }
    }
}

/// The page's body. The download is the note as plain text.
pub(crate) fn body(owner: &str, parts: &[NotePart], given: &PageParameters) -> Markup {
    html! {
        (given.way_back("usage.html"))
        h1 { "The note for " (name(owner)) }
        p { "migtune sends nothing. Copy the note into a mail, or save it as text: " (download(&format!("migtune-note-{owner}.txt"), &as_text(parts))) }
        section.card.note { div { (note(parts)) } (copy_button()) }
    }
}

pub(crate) fn standalone(parts: &[NotePart]) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { "Your use of the GPUs" } }
            body style="font-family: sans-serif; max-width: 42em" { (note(parts)) }
        }
    }
}
