//! Sets a sentence for a page: commands look like commands, and a number stays on one line with its unit.
//!
//! This module changes no word of the sentence, but gives a time to the minute.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use crate::schedulers::names::pattern;

/// A word that has a digit, with the sign of a bound before it and its unit after it.
static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(\(?[≤≥] )?\S*[0-9]\S*( (GPU-?|[GM]iB|min\b|tokens\b|[A-Z]{3}\b)\S*)?")
});
/// A time in RFC 3339 that stands as a word. On a phone it can be wider than a line.
static TIME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" ([0-9]{4}-[0-9]{2}-[0-9]{2})T([0-9]{2}:[0-9]{2}):[0-9.]+Z"));
/// Text between backticks, or a flag that stands without them, with its value if that is `NAME=VALUE`.
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"`[^`]+`|\B--[a-z][a-z-]*( \S+=\S*\w)?"));

/// Draws each match of `pattern` with `draw_match`, and the text between the matches with `draw_rest`.
fn draw_in_turn(
    text: &str,
    pattern: &Regex,
    draw_match: impl Fn(&str) -> Markup,
    draw_rest: impl Fn(&str) -> Markup,
) -> Markup {
    let mut matches = pattern.find_iter(text);
    html! {
        @for rest in pattern.split(text) {
            (draw_rest(rest))
            @if let Some(found) = matches.next() { (draw_match(found.as_str())) }
        }
    }
}

/// Text in which each number stays on one line.
pub(super) fn figures(text: &str) -> Markup {
    draw_in_turn(
        &TIME.replace_all(text, " $1 $2 UTC"),
        &FIGURE,
        |figure| html! { span.figure { (figure) } },
        |rest| html! { (rest) },
    )
}

/// One of migtune's own sentences.
pub(super) fn prose(text: &str) -> Markup {
    prose_with_links(text, |_| None)
}

/// One of migtune's own sentences. A command or a flag is a link if `address_for` gives it an address.
pub(super) fn prose_with_links(text: &str, address_for: impl Fn(&str) -> Option<String>) -> Markup {
    let draw_code = |code: &str| {
        let code = code.trim_matches('`');
        html! {
            @match address_for(code) {
                Some(address) => a href=(address) { code { (code) } },
                None => code { (code) },
            }
        }
    };
    draw_in_turn(text, &CODE, draw_code, figures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_can_break_between_its_day_and_its_minute() {
        assert_eq!(
            figures("since 2026-06-01T14:05:09.120Z").into_string(),
            "since <span class=\"figure\">2026-06-01</span> <span class=\"figure\">14:05 UTC</span>"
        );
    }

    #[test]
    fn code_loses_its_backticks_and_a_number_keeps_its_unit() {
        assert_eq!(
            prose("`a <b>` frees 1,239 GPU-hours (≤ 2h) with --work, a--b.").into_string(),
            "<code>a &lt;b&gt;</code> frees <span class=\"figure\">1,239 GPU-hours</span> \
             <span class=\"figure\">(≤ 2h)</span> with <code>--work</code>, a--b."
        );
    }
}
