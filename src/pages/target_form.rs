//! The form in which another target is tried for one workload. This module saves nothing, and does no sizing.

use maud::{Markup, html};

use super::{PageParameters, parts::to_copy};
use crate::{
    advisor::{Query, query::parameters},
    error::Result,
    formats::{targets::TargetRules, units},
    model::codes::Metric,
    tuning::advice::Advice,
};

/// One input of the form.
struct TargetField {
    /// The query parameter.
    name: &'static str,
    label: &'static str,
    example: &'static str,
    /// What to say of a value that cannot be read.
    hint: &'static str,
    /// The field's key in a targets file. None if that file cannot hold the value.
    key: Option<&'static str>,
}

const FIELDS: [TargetField; 5] = [
    TargetField {
        name: "target",
        label: "Finish within",
        example: "2h",
        hint: "Write a time with its unit, such as 2h or 90m.",
        key: Some("max_duration"),
    },
    TargetField {
        name: "min_throughput",
        label: "Least throughput",
        example: "400",
        hint: "Write a number per second, such as 400.",
        key: Some("min_throughput"),
    },
    TargetField {
        name: "max_latency",
        label: "Longest latency",
        example: "20ms",
        hint: "Write a time with its unit, such as 20ms.",
        key: Some("max_latency"),
    },
    TargetField {
        name: "max_slowdown",
        label: "Slow down at most",
        example: "1.5x",
        hint: "Write a factor of 1 or more, such as 1.5x.",
        key: Some("max_slowdown"),
    },
    TargetField {
        name: "confidence",
        label: "Confidence",
        example: "90%",
        hint: "Write a percentage from 50 to 99.9.",
        key: None,
    },
];

/// The form, with what the reader typed into it.
pub(crate) struct TargetForm<'a> {
    given: &'a PageParameters,
    rules: &'a TargetRules,
    /// The names of the fields whose values cannot be read.
    wrong: Vec<&'static str>,
}

/// Turns what was typed into a parameter that the query accepts. None if the value cannot be read.
fn as_parameter(name: &str, typed: &str) -> Option<(String, String)> {
    let value = match (name, units::positive(typed)) {
        // A bare number is no time here, where nothing says that it would be seconds.
        ("target" | "max_latency", Ok(_)) => return None,
        ("confidence", Ok(percent @ 50.0..)) => format!("{percent}%"),
        _ => typed.into(),
    };
    let parameter = (name.to_string(), value);
    parameters::parse::<Query>(std::slice::from_ref(&parameter)).ok()?;
    Some(parameter)
}

impl<'a> TargetForm<'a> {
    /// Returns the form, and the query that the page is to answer. If any field is wrong, the query has none of the
    /// fields.
    pub fn read(given: &'a PageParameters, rules: &'a TargetRules) -> Result<(Self, Query)> {
        let mut right = Vec::new();
        let mut wrong = Vec::new();
        for field in &FIELDS {
            let Some(typed) = given.get(field.name) else {
                continue;
            };
            match as_parameter(field.name, typed.trim()) {
                Some(parameter) => right.push(parameter),
                None => wrong.push(field.name),
            }
        }
        let mut asked = given.only(&["workload", "gpu", "work", "profiles", "allow_sharing"]);
        if wrong.is_empty() {
            asked.extend(right);
        }
        let query = Query {
            is_about_one_workload: true,
            ..parameters::parse(&asked)?
        };
        Ok((
            Self {
                given,
                rules,
                wrong,
            },
            query,
        ))
    }

    /// Whether any field has a value that cannot be read.
    pub fn is_wrong(&self) -> bool {
        !self.wrong.is_empty()
    }

    /// Whether the page shows a tried target: something was typed, and all of it can be read.
    pub fn is_tried(&self) -> bool {
        !self.is_wrong() && FIELDS.iter().any(|field| self.is_filled(field))
    }

    fn is_filled(&self, field: &TargetField) -> bool {
        self.given.get(field.name).is_some()
    }

    /// What was typed into the fields that a targets file can hold, each with its key there.
    fn limits_to_keep(&self) -> Vec<(&'static str, &str)> {
        FIELDS
            .iter()
            .filter_map(|field| Some((field.key?, self.given.get(field.name)?.trim())))
            .collect()
    }

    /// Whether to show a field: if it is filled in, or if the workload has the metric that the field limits.
    fn is_shown(&self, field: &TargetField, advice: &Advice) -> bool {
        if self.is_filled(field) {
            return true;
        }
        match field.name {
            "target" => advice.metric == Metric::DurationS,
            "min_throughput" => advice.metric == Metric::Throughput || advice.service.is_some(),
            "max_latency" => advice.metric == Metric::LatencyMs || advice.service.is_some(),
            _ => true,
        }
    }

    fn field(&self, field: &TargetField) -> Markup {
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
        let limits = self.limits_to_keep();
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
                        "To keep the target, " (amendment.place) ":"
                        (to_copy(&amendment.text))
                    }
                }
            }
        }
    }

    /// The form itself. Hidden inputs carry the page's other parameters on to the next try.
    pub(super) fn show(&self, advice: &Advice) -> Markup {
        let mut kept = vec![("workload", advice.workload.as_str()), ("gpu", &advice.gpu)];
        kept.extend(
            self.given
                .pairs(&["back", "work", "profiles", "allow_sharing"]),
        );
        let shown = FIELDS.iter().filter(|field| self.is_shown(field, advice));
        html! {
            form action="workload" {
                @for (name, value) in kept { input type="hidden" name=(name) value=(value); }
                @for field in shown { (self.field(field)) }
                button { "Try this target" }
            }
        }
    }
}
