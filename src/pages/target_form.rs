//! The form in which another target is tried for one workload.

use itertools::Itertools;
use maud::{Markup, html};

use super::{Given, parts::to_copy};
use crate::{
    advisor::{Query, query::parameters},
    error::Result,
    formats::{targets::TargetRules, units},
    tuning::{advice::Advice, codes::Metric},
};

struct Field {
    name: &'static str,
    label: &'static str,
    example: &'static str,
    /// What to say of a value that cannot be read.
    hint: &'static str,
    /// Its key in a targets file.
    key: Option<&'static str>,
}

const FIELDS: [Field; 5] = [
    Field {
        name: "target",
        label: "Finish within",
        example: "2h",
        hint: "Write a time with its unit, such as 2h or 90m.",
        key: Some("max_duration"),
    },
    Field {
        name: "min_throughput",
        label: "Least throughput",
        example: "400",
        hint: "Write a number per second, such as 400.",
        key: Some("min_throughput"),
    },
    Field {
        name: "max_latency",
        label: "Longest latency",
        example: "20ms",
        hint: "Write a time with its unit, such as 20ms.",
        key: Some("max_latency"),
    },
    Field {
        name: "max_slowdown",
        label: "Slow down at most",
        example: "1.5x",
        hint: "Write a factor of 1 or more, such as 1.5x.",
        key: Some("max_slowdown"),
    },
    Field {
        name: "confidence",
        label: "Confidence",
        example: "90%",
        hint: "Write a percentage from 50 to 99.9.",
        key: None,
    },
];

pub(crate) struct TargetForm<'a> {
    given: &'a Given,
    rules: &'a TargetRules,
    wrong: Vec<&'static str>,
}

/// As the query takes it. A bare number is no time here, where nothing says that it would be seconds.
fn as_parameter(name: &str, typed: &str) -> Option<String> {
    match (name, units::positive(typed)) {
        ("target" | "max_latency", Ok(_)) => None,
        ("confidence", Ok(percent @ 50.0..)) => Some(format!("{percent}%")),
        _ => Some(typed.into()),
    }
}

impl<'a> TargetForm<'a> {
    /// The question that the page is asked. It has what was typed only if all of that is right.
    pub fn read(given: &'a Given, rules: &'a TargetRules) -> Result<(Self, Query)> {
        let mut asked = given.only(&["workload", "gpu", "work", "profiles", "allow_sharing"]);
        let typed = FIELDS
            .iter()
            .filter_map(|field| Some((field.name, given.get(field.name)?.trim())));
        let checked = typed.map(|(name, typed)| {
            let pair = as_parameter(name, typed).map(|text| (name.to_string(), text));
            pair.filter(|pair| parameters::parse::<Query>(std::slice::from_ref(pair)).is_ok())
                .ok_or(name)
        });
        let (right, wrong): (Vec<_>, Vec<_>) = checked.partition_result();
        asked.extend(right.into_iter().filter(|_| wrong.is_empty()));
        Ok((
            Self {
                given,
                rules,
                wrong,
            },
            Query {
                is_a_try: true,
                ..parameters::parse(&asked)?
            },
        ))
    }

    pub fn is_wrong(&self) -> bool {
        !self.wrong.is_empty()
    }

    pub fn is_tried(&self) -> bool {
        !self.is_wrong()
            && FIELDS
                .iter()
                .any(|field| self.given.get(field.name).is_some())
    }

    fn field(&self, field: &Field) -> Markup {
        let is_wrong = self.wrong.contains(&field.name);
        html! {
            label {
                (field.label)
                input name=(field.name) placeholder={ "e.g. " (field.example) } value=[self.given.get(field.name)]
                    aria-invalid=[is_wrong.then_some("true")] autofocus[self.wrong.first() == Some(&field.name)];
                @if is_wrong { span.mistake role="alert" { (field.hint) } }
            }
        }
    }

    /// What a tried target means, and how to keep it.
    pub(super) fn notice(&self, advice: &Advice) -> Markup {
        let typed = FIELDS
            .iter()
            .filter_map(|field| Some((field.key?, self.given.get(field.name)?.trim())));
        let limits = typed.collect_vec();
        html! {
            @if self.is_tried() {
                div.banner role="status" {
                    "This is only a try, and is not saved. "
                    @if self.given.get("confidence").is_some() { "The confidence cannot be kept: the targets file has no key for it. " }
                    @if !limits.is_empty() && advice.facts.has_own_deadline {
                        strong { "It sets the job's own deadline aside. " }
                        "This target cannot be kept, because that deadline outranks the targets file. Change the deadline in the job."
                    } @else if !limits.is_empty() {
                        @let amendment = self.rules.amendment(&advice.workload, &limits);
                        "To keep the target, " (amendment.place) ", and restart the server:"
                        (to_copy(&amendment.text))
                    }
                }
            }
        }
    }

    pub(super) fn show(&self, advice: &Advice) -> Markup {
        let is_useful = |field: &&Field| match field.name {
            _ if self.given.get(field.name).is_some() => true,
            "target" => advice.metric == Metric::DurationS,
            "min_throughput" => advice.metric == Metric::Throughput || advice.service.is_some(),
            "max_latency" => advice.metric == Metric::LatencyMs || advice.service.is_some(),
            _ => true,
        };
        let kept = [("workload", advice.workload.as_str()), ("gpu", &advice.gpu)]
            .into_iter()
            .chain(
                self.given
                    .pairs(&["back", "work", "profiles", "allow_sharing"]),
            );
        html! {
            form action="workload" {
                @for (name, value) in kept { input type="hidden" name=(name) value=(value); }
                @for field in FIELDS.iter().filter(is_useful) { (self.field(field)) }
                button { "Try this target" }
            }
        }
    }
}
