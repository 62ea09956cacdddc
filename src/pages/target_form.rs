//! The form in which another target is tried for one workload. This module saves nothing, and does no sizing.

use maud::{Markup, html};

use super::{
    PageParameters, ServerCommands, ShellFlag,
    form::TextField,
    parts::{address, restart, to_copy},
    text::figures,
};
use crate::{
    advisor::{Query, TargetsFile, query::parameters},
    error::Result,
    formats::units,
    model::codes::Metric,
    tuning::advice::Advice,
    usage::DecidedWorkload,
};

const FIELDS: [TextField; 5] = [
    TextField {
        name: "target",
        label: "Finish within",
        example: "2h",
        hint: "Write a time with its unit, such as 2h or 90m.",
    },
    TextField {
        name: "min_throughput",
        label: "Least throughput",
        example: "400",
        hint: "Write a number per second, such as 400.",
    },
    TextField {
        name: "max_latency",
        label: "Longest latency",
        example: "20ms",
        hint: "Write a time with its unit, such as 20ms.",
    },
    TextField {
        name: "max_slowdown",
        label: "Slow down at most",
        example: "1.5x",
        hint: "Write a factor of 1 or more, such as 1.5x.",
    },
    TextField {
        name: "confidence",
        label: "Confidence",
        example: "90%",
        hint: "Write a percentage from 50 to 99.9.",
    },
];
/// Each field that a targets file can hold, with its key there.
const KEYS: [(&str, &str); 4] = [
    ("target", "max_duration"),
    ("min_throughput", "min_throughput"),
    ("max_latency", "max_latency"),
    ("max_slowdown", "max_slowdown"),
];
/// The file that a server without `--targets` is told to make.
const NEW_FILE: &str = "targets.yaml";

/// The form, with what the reader typed into it.
pub(crate) struct TargetForm<'a> {
    given: &'a PageParameters,
    targets: &'a TargetsFile,
    commands: &'a ServerCommands,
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
    pub fn read(
        given: &'a PageParameters,
        targets: &'a TargetsFile,
        commands: &'a ServerCommands,
    ) -> Result<(Self, Query)> {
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
                targets,
                commands,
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

    fn is_filled(&self, field: &TextField) -> bool {
        self.given.get(field.name).is_some()
    }

    /// What was typed into the fields that a targets file can hold, each with its key there.
    fn limits_to_keep(&self) -> Vec<(&'static str, &str)> {
        KEYS.into_iter()
            .filter_map(|(name, key)| Some((key, self.given.get(name)?.trim())))
            .collect()
    }

    /// Whether to show a field: if it is filled in, or if the workload has the metric that the field limits.
    fn is_shown(&self, field: &TextField, advice: &Advice) -> bool {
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

    /// A link to this page without anything that was typed.
    fn way_out_of_try(&self) -> Markup {
        let untried = address("workload", self.given.pairs(&["workload", "gpu", "back"]));
        html! { a href=(untried) { "Back to the target in force" } }
    }

    /// What to write into which file, so that the tried limits hold from now on.
    fn how_to_keep(&self, decided: &DecidedWorkload, limits: &[(&str, &str)]) -> Markup {
        let listed_as = decided.sized.listed_as.as_deref();
        let amendment =
            self.targets
                .rules()
                .amendment(&decided.advice().workload, listed_as, limits);
        html! {
            @if let Some(file) = self.targets.path() {
                p { "To keep the target, " (figures(&amendment.place)) ", " code { (file.display()) } ". The server notices the edit." }
                (to_copy(&amendment.text))
                p.caption { "If the file has its list in square brackets, leave out the dash, and put a comma between entries." }
            } @else {
                p { "To keep the target, save this as " code { (NEW_FILE) } ":" }
                (to_copy(&amendment.text))
                (restart(self.commands, &[ShellFlag::new("targets", NEW_FILE)]))
            }
        }
    }

    /// What a tried target means, how to keep it, and how to leave it.
    pub(super) fn notice(&self, decided: &DecidedWorkload) -> Markup {
        let limits = self.limits_to_keep();
        html! {
            @if self.is_tried() {
                div.banner role="status" {
                    p {
                        "This is only a try, and is not saved. "
                        @if self.given.get("confidence").is_some() { "The confidence cannot be kept: the targets file has no key for it. " }
                        (self.way_out_of_try())
                    }
                    @if decided.advice().facts.has_unchecked_target {
                        p { strong { "No run has measured what this target limits, so the advice cannot go by it yet." } }
                    }
                    @if !limits.is_empty() && decided.advice().facts.has_own_deadline {
                        p {
                            strong { "It sets the job's own deadline aside. " }
                            "This target cannot be kept, because that deadline outranks the targets file. Change the deadline in the job."
                        }
                    } @else if !limits.is_empty() {
                        (self.how_to_keep(decided, &limits))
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
                @for field in shown { (field.show_checked(self.given, &self.wrong)) }
                button { "Try this target" }
            }
            @if self.is_wrong() { p { (self.way_out_of_try()) } }
        }
    }
}
