//! Splits a name into tokens, and tells which of them a tool may have generated. This module sees one name at a time,
//! and knows nothing of runs.

use std::sync::LazyLock;

use regex::Regex;

use crate::schedulers::{
    conventions::GENERATED,
    names::{is_word, pattern},
};

const SEPARATORS: [char; 3] = ['-', '_', '.'];

/// One word of a name.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct NameToken<'a> {
    /// The separators that stand before the word.
    separators: &'a str,
    pub text: &'a str,
}

/// A workload's owner with its slash. Empty if the workload has no owner.
fn owner_prefix(workload: &str) -> &str {
    match workload.find('/') {
        Some(slash) => &workload[..=slash],
        None => "",
    }
}

/// The tokens of a workload's name, without its owner.
pub(super) fn tokens_of(workload: &str) -> Vec<NameToken<'_>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern("[-_.]*[^-_.]+"));
    let name = &workload[owner_prefix(workload).len()..];
    let tokens = TOKEN.find_iter(name).map(|found| {
        let text = found.as_str().trim_start_matches(SEPARATORS);
        NameToken {
            separators: &found.as_str()[..found.len() - text.len()],
            text,
        }
    });
    tokens.collect()
}

/// The name with each token replaced by what `keep` leaves of it, given its place and text. None if nothing is left.
pub(super) fn rewritten(workload: &str, keep: impl Fn(usize, &str) -> &str) -> Option<String> {
    let mut name = String::new();
    for (place, token) in tokens_of(workload).into_iter().enumerate() {
        let kept = keep(place, token.text);
        if !kept.is_empty() {
            name.push_str(token.separators);
            name.push_str(kept);
        }
    }
    let name = name.trim_start_matches(SEPARATORS);
    if name.is_empty() {
        return None;
    }
    Some(format!("{}{name}", owner_prefix(workload)))
}

/// Whether a token has the shape of a generated one. Only a comparison with other names can show that it is.
pub(super) fn may_be_random(token: &str) -> bool {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            "^({GENERATED}{{5,10}}|[0-9]{{5,12}}|[0-9a-f]{{6,12}}|[a-zA-Z0-9]{{8,12}}|[a-z0-9]*[0-9][a-z][a-z0-9]*)$"
        ))
    });
    let is_setting = numbered(token).is_some_and(|numbered| names_a_parameter(numbered.letters));
    (5..=12).contains(&token.len()) && SHAPE.is_match(token) && !is_word(token) && !is_setting
}

/// Whether a token may be random, and does not read as a parameter such as `bs256`, `lr3e4` or `seq2048x4`.
pub(super) fn looks_random(token: &str) -> bool {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            "^([a-zA-Z]{2,}[0-9]+([xe][0-9]+|[a-z]{1,2}|v[0-9])?|[a-z][0-9]+[a-z]?|[0-9]+(x[0-9]+)?[a-z]{1,3}|[0-9]+(x[0-9]+)+|[23]d[a-z]+|[A-Z][a-z]+([A-Z][a-z]+)*)$",
        )
    });
    // One digit among consonants, as in `bq4zt`, is how Kubernetes spells.
    static CONSONANTS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{GENERATED}+$")));
    let has_two_digits_in_a_row = token
        .as_bytes()
        .windows(2)
        .any(|pair| pair.iter().all(u8::is_ascii_digit));
    let is_parameter =
        PARAMETER.is_match(token) && (has_two_digits_in_a_row || !CONSONANTS.is_match(token));
    may_be_random(token) && !is_parameter && !joins_parameters(token)
}

/// Whether a token is several parameters in a row, one of which is a size, as `h256l4` and `seq512bs8` are.
fn joins_parameters(token: &str) -> bool {
    static PAIRS: LazyLock<Regex> = LazyLock::new(|| pattern("^([a-zA-Z]+[0-9]+){2,}$"));
    let numbers = token
        .split(char::is_alphabetic)
        .filter(|digits| !digits.starts_with('0'));
    PAIRS.is_match(token)
        && numbers
            .filter_map(|digits| digits.parse::<u32>().ok())
            .any(|number| number % 16 == 0)
}

/// A token such as `17` or `run17`.
pub(super) struct NumberedToken<'a> {
    pub letters: &'a str,
    pub number: u32,
}

/// None unless the token is a number, with nothing but letters before it.
pub(super) fn numbered(token: &str) -> Option<NumberedToken<'_>> {
    let letters = token.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let number = token[letters.len()..].parse().ok()?;
    if !letters.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        return None;
    }
    Some(NumberedToken { letters, number })
}

/// Whether a word says that the number after it is a setting.
pub(super) fn names_a_parameter(word: &str) -> bool {
    const WORDS: [&str; 18] = [
        "bs", "b", "batch", "lr", "seq", "len", "ctx", "layers", "depth", "gpu", "gpus", "tp",
        "pp", "dp", "epochs", "size", "dim", "rank",
    ];
    // As in `yolov8` and `mobilenetv3`.
    let is_version = word.len() > 4 && word.ends_with(['v', 'V']);
    is_version || WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// The name without its numbers and the tokens that may be random, or the whole name if nothing else is left. The names
/// of one family have the same skeleton as each other, and as the family's own name.
pub(in crate::history) fn skeleton(workload: &str) -> String {
    let constant = rewritten(workload, |_, token| constant_part(token));
    constant.unwrap_or_else(|| workload.into())
}

/// The part of a token that no tool can have generated.
fn constant_part(token: &str) -> &str {
    if may_be_random(token) {
        return "";
    }
    match numbered(token) {
        Some(numbered) => numbered.letters,
        None => token,
    }
}
