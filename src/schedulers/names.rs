//! Takes off a job's name what changes from run to run. It knows only the name, and no scheduler or tool.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// Compiles a regular expression that is written in this crate. It panics on an invalid one, so never pass it input.
pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid pattern")
}

/// A character class, and how often it repeats.
#[derive(Clone, Copy)]
struct RepeatedClass {
    class: &'static str,
    least: usize,
    /// None for any number.
    most: Option<usize>,
}

impl RepeatedClass {
    /// Lua's patterns have no counted repeats, so the class is written out.
    fn in_lua(&self) -> String {
        let class = self.class;
        let optional = match self.most {
            Some(most) => format!("{class}?").repeat(most - self.least),
            None => format!("{class}*"),
        };
        class.repeat(self.least) + &optional
    }

    fn in_regex(&self) -> String {
        let Self { class, least, most } = self;
        match most {
            Some(most) => format!("{class}{{{least},{most}}}"),
            None => format!("{class}{{{least},}}"),
        }
    }
}

/// A date, a time, a long number, a UUID or a hash. A short number, as in `resnet-50` or `seq-2048`, is no stamp.
///
/// A stamp is a row of character classes, so that Lua's patterns can say it too.
type NameStamp = &'static [RepeatedClass];
const DIGIT: &str = "[0-9]";
const HEX: &str = "[0-9a-f]";
const DASH: RepeatedClass = exactly("[-]", 1);
const STAMPS: [NameStamp; 6] = [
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
        at_least("[-0-9:_]", 1),
    ],
    &[exactly(DIGIT, 8), exactly("[Tt]", 1), between(DIGIT, 4, 6)],
    &[at_least(DIGIT, 5)],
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
    &[at_least(HEX, 10)],
];

const fn exactly(class: &'static str, count: usize) -> RepeatedClass {
    between(class, count, count)
}

const fn between(class: &'static str, least: usize, most: usize) -> RepeatedClass {
    RepeatedClass {
        class,
        least,
        most: Some(most),
    }
}

const fn at_least(class: &'static str, least: usize) -> RepeatedClass {
    RepeatedClass {
        class,
        least,
        most: None,
    }
}

/// The stamps as Lua's patterns.
pub(crate) fn stamps_in_lua() -> impl Iterator<Item = String> {
    STAMPS.into_iter().map(|stamp| {
        let classes = stamp.iter().map(RepeatedClass::in_lua).join("");
        format!("[-_.]+{classes}$")
    })
}

/// The stamps as one regular expression, which Kubernetes takes too.
pub(crate) fn stamps_as_regex() -> String {
    let alternatives = STAMPS
        .iter()
        .map(|stamp| stamp.iter().map(RepeatedClass::in_regex).join(""))
        .join("|");
    format!("[-_.]+({alternatives})$")
}

static STAMP: LazyLock<Regex> = LazyLock::new(|| pattern(&stamps_as_regex()));

/// Returns a name without its `suffix`. None if the suffix does not match, or is the whole name.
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
    if FIELD_WORD.is_match(text) {
        return true;
    }
    let Some(groups) = WORD_AND_NUMBER.captures(text) else {
        return false;
    };
    groups[1]
        .bytes()
        .tuple_windows()
        .all(|(first, next)| commonly_follows(first, next))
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
