//! Takes off a job's name what changes from run to run.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid pattern")
}

/// A date, a time, a long number, a UUID or a hash. A short number, as in `resnet-50` or `seq-2048`, is kept.
///
/// Each is a row of character classes, so that Lua's patterns can say it too. A class has its least and its most
/// repeats, where None is any number.
type Stamp = &'static [(&'static str, usize, Option<usize>)];
const DIGIT: &str = "[0-9]";
const HEX: &str = "[0-9a-f]";
const DASH: (&str, usize, Option<usize>) = exactly("[-]", 1);
const STAMPS: [Stamp; 6] = [
    &[
        exactly(DIGIT, 4),
        DASH,
        exactly(DIGIT, 2),
        DASH,
        exactly(DIGIT, 2),
    ],
    &[
        exactly(DIGIT, 4),
        DASH,
        exactly(DIGIT, 2),
        DASH,
        exactly(DIGIT, 2),
        exactly("[-_Tt]", 1),
        ("[-0-9:_]", 1, None),
    ],
    &[exactly(DIGIT, 8), exactly("[Tt]", 1), (DIGIT, 4, Some(6))],
    &[(DIGIT, 5, None)],
    &[
        exactly(HEX, 8),
        DASH,
        exactly(HEX, 4),
        DASH,
        exactly(HEX, 4),
        DASH,
        exactly(HEX, 4),
        DASH,
        exactly(HEX, 12),
    ],
    &[(HEX, 10, None)],
];

const fn exactly(class: &'static str, count: usize) -> (&'static str, usize, Option<usize>) {
    (class, count, Some(count))
}

/// The stamps as Lua's patterns.
pub(crate) fn stamps_in_lua() -> impl Iterator<Item = String> {
    let written = |&(class, least, most): &(&str, usize, Option<usize>)| {
        class.repeat(least)
            + &most.map_or(format!("{class}*"), |most| {
                format!("{class}?").repeat(most - least)
            })
    };
    STAMPS
        .into_iter()
        .map(move |stamp| format!("[-_.]+{}$", stamp.iter().map(written).join("")))
}

/// The stamps as one regular expression, which Kubernetes takes too.
pub(crate) fn stamps_as_regex() -> String {
    let written = |&(class, least, most): &(&str, usize, Option<usize>)| {
        format!(
            "{class}{{{least},{}}}",
            most.map(|most| most.to_string()).unwrap_or_default()
        )
    };
    format!(
        "[-_.]+({})$",
        STAMPS
            .iter()
            .map(|stamp| stamp.iter().map(written).join(""))
            .join("|")
    )
}

static STAMP: LazyLock<Regex> = LazyLock::new(|| pattern(&stamps_as_regex()));

/// What stands before `suffix`, if it matches and something does.
pub(crate) fn without<'a>(name: &'a str, suffix: &Regex) -> Option<&'a str> {
    suffix
        .find(name)
        .map(|found| &name[..found.start()])
        .filter(|rest| !rest.is_empty())
}

/// A job's name without the dates and counters that change from run to run.
pub(crate) fn stable(mut name: &str) -> &str {
    while let Some(rest) = without(name, &STAMP) {
        name = rest;
    }
    name
}

/// For each letter from a to z, those that commonly follow it in English. Half of all pairs are here.
const FOLLOWERS: &str = "bcdfgiklmnprstuvwxy abceijlmoprstuy aceghiklmorstuy abcdegilmorstuvy abcdefghilmnopqrstuvwxy \
    aefilorstuy aeghilmnoprstu aeimorstu abcdefgklmnoprstvxz eou aefinsuw acdefgilmopstuvy abdeilmopsu \
    acdefghiklmnoprstuvy abcdefgiklmnoprstuvwxyz adehiloprstuy lu acdefgiklmnoprstuvwy acdefhiklmnopqstuwy \
    abcdefhilmoprstuwy abcdefgilmnoprst aeio aehilnors aceiptx ceimnopstw aei";

/// Words of the field that stand beside digits or odd letters, as in `gpt2base`.
static FIELD_WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "base|tiny|mini|chat|large|small|text|test|eval|only|bert|llama|qwen|yolo|boost|lora|sdxl|lstm|flan",
        "|2vec|2img|2seq|fp16|bf16|fp32|int8",
    ))
});
static WORD_AND_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern("^([a-z]{4,})([0-9]{1,4}[bmk]?)?$"));

fn commonly_follows(first: u8, next: u8) -> bool {
    FOLLOWERS
        .split(' ')
        .nth(usize::from(first - b'a'))
        .is_some_and(|letters| letters.as_bytes().contains(&next))
}

/// Tells `finetune` and `resnet50` from random letters and digits, such as `k3xa9w1e`.
pub(crate) fn is_word(text: &str) -> bool {
    let letters = WORD_AND_NUMBER
        .captures(text)
        .and_then(|groups| groups.get(1))
        .map(|found| found.as_str());
    FIELD_WORD.is_match(text)
        || letters.is_some_and(|letters| {
            letters
                .as_bytes()
                .windows(2)
                .all(|pair| commonly_follows(pair[0], pair[1]))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_go_and_short_numbers_stay() {
        let names = [
            "fit_2026-03-01_1200",
            "fit-20260301-123456",
            "fit-20260301t120000",
            "resnet-50",
            "123456",
        ];
        assert_eq!(
            names.map(stable),
            ["fit", "fit", "fit", "resnet-50", "123456"]
        );
    }

    #[test]
    fn words_are_words_and_few_random_suffixes_are() {
        for word in [
            "training", "finetune", "pretrain", "resnet50", "cifar100", "llama70b", "gpt2base",
            "wav2vec2",
        ] {
            assert!(is_word(word), "{word}");
        }
        let suffix = |seed: u64| {
            let hash = xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes());
            (0..8)
                .filter_map(|place| char::from_digit((hash / 36_u64.pow(place) % 36) as u32, 36))
                .collect::<String>()
        };
        let mistaken = (0..20_000).filter(|seed| is_word(&suffix(*seed))).count();
        assert!(mistaken < 200, "{mistaken} is over 1%");
    }
}
