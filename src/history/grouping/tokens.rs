//! Splits a name into tokens, and tells which of them a tool may have generated.

use std::sync::LazyLock;

use regex::Regex;

use crate::schedulers::{
    conventions::GENERATED,
    names::{is_word, pattern},
};

/// A token, with the separators before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Token<'a> {
    before: &'a str,
    pub text: &'a str,
}

/// A workload's owner with its slash, and the tokens of its name.
pub(super) fn split(workload: &str) -> (&str, Vec<Token<'_>>) {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern("[-_.]*[^-_.]+"));
    let (owner, name) = workload.split_at(workload.find('/').map_or(0, |at| at + 1));
    let tokens = TOKEN.find_iter(name).map(|found| {
        let text = found.as_str().trim_start_matches(['-', '_', '.']);
        Token {
            before: &found.as_str()[..found.len() - text.len()],
            text,
        }
    });
    (owner, tokens.collect())
}

/// The name with each token replaced by what `keep` leaves of it. None if nothing is left.
pub(super) fn rewritten(workload: &str, keep: impl Fn(usize, &str) -> &str) -> Option<String> {
    let (owner, tokens) = split(workload);
    let kept = tokens
        .iter()
        .enumerate()
        .map(|(at, token)| (token.before, keep(at, token.text)))
        .filter(|(_, text)| !text.is_empty());
    let name: String = kept.flat_map(|(before, text)| [before, text]).collect();
    Some(name.trim_start_matches(['-', '_', '.']))
        .filter(|name| !name.is_empty())
        .map(|name| format!("{owner}{name}"))
}

/// Whether its siblings could show it to be random.
pub(super) fn may_be_random(token: &str) -> bool {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            "^({GENERATED}{{5,10}}|[0-9]{{5,12}}|[0-9a-f]{{6,12}}|[a-zA-Z0-9]{{8,12}}|[a-z0-9]*[0-9][a-z][a-z0-9]*)$"
        ))
    });
    let is_setting = numbered(token).is_some_and(|(letters, _)| names_a_parameter(letters));
    (5..=12).contains(&token.len()) && SHAPE.is_match(token) && !is_word(token) && !is_setting
}

/// Whether it also does not read as a parameter, such as `bs256`, `lr3e4` or `seq2048x4`.
pub(super) fn looks_random(token: &str) -> bool {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            "^([a-zA-Z]{2,}[0-9]+([xe][0-9]+|[a-z]{1,2}|v[0-9])?|[a-z][0-9]+[a-z]?|[0-9]+(x[0-9]+)?[a-z]{1,3}|[0-9]+(x[0-9]+)+|[23]d[a-z]+|[A-Z][a-z]+([A-Z][a-z]+)*)$",
        )
    });
    // One digit among consonants, as in `bq4zt`, is how Kubernetes spells.
    static CONSONANTS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{GENERATED}+$")));
    let has_number = token
        .as_bytes()
        .windows(2)
        .any(|pair| pair.iter().all(u8::is_ascii_digit));
    let is_parameter = PARAMETER.is_match(token) && (has_number || !CONSONANTS.is_match(token));
    may_be_random(token) && !is_parameter && !joins_parameters(token)
}

/// As `h256l4` and `seq512bs8` do, which have a size among their numbers.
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

/// The letters and the number of a token such as `17` or `run17`.
pub(super) fn numbered(token: &str) -> Option<(&str, u32)> {
    let letters = token.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let number = token[letters.len()..].parse().ok()?;
    letters
        .bytes()
        .all(|letter| letter.is_ascii_alphabetic())
        .then_some((letters, number))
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

/// What names that may be of one family have in common with each other, and with the family's own name.
pub(in crate::history) fn skeleton(workload: &str) -> String {
    let constant = rewritten(workload, |_, token| {
        if may_be_random(token) {
            ""
        } else {
            numbered(token).map_or(token, |(letters, _)| letters)
        }
    });
    constant.unwrap_or_else(|| workload.into())
}
