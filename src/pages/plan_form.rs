//! The form with a plan's options, and the links that carry out what a plan's sentences suggest. It makes no plan.

use itertools::Itertools;
use maud::{Markup, html};

use super::{PageParameters, form::TextField, text::prose_with_links};

const MOVES: [(&str, &str); 3] = [
    ("", "the default"),
    ("policy", "the policy alone"),
    ("all", "owners too"),
];
const GOALS: [(&str, &str); 3] = [
    ("", "the default"),
    ("waits", "the least waiting"),
    ("gpus", "the fewest GPUs"),
];
const CHOICES: [&str; 3] = ["moves", "goal", "gpu"];
const FIELDS: [TextField; 4] = [
    TextField {
        name: "since",
        label: "Jobs from",
        example: "14d",
        hint: "Write a date such as 2026-03-01, or an age such as 14d.",
    },
    TextField {
        name: "only",
        label: "Cut only the nodes",
        example: "gpu[01-04]",
        hint: "Write names with commas between them, such as gpu01,gpu[04-07].",
    },
    TextField {
        name: "reserve",
        label: "GPUs to keep free",
        example: "1",
        hint: "Write a whole number, such as 1.",
    },
    TextField {
        name: "time_limit",
        label: "Search for at most",
        example: "30s",
        hint: "Write a time of up to 30s. For a longer search, run `migtune plan`.",
    },
];

/// The form, with what the reader chose in it.
pub(crate) struct PlanForm<'a> {
    given: &'a PageParameters,
    /// The GPU models that jobs have run on.
    models: Vec<&'a str>,
    /// The names of the fields whose values cannot be read.
    wrong: Vec<&'static str>,
}

/// The names of the form's parameters, which are those of `/plan` too.
pub(crate) fn option_names() -> Vec<&'static str> {
    CHOICES
        .into_iter()
        .chain(FIELDS.iter().map(|field| field.name))
        .collect()
}

/// The names of the text fields whose values are refused. `is_valid` checks one parameter, as a name and a value.
pub(crate) fn wrong_fields(
    given: &PageParameters,
    is_valid: impl Fn(&[(String, String)]) -> bool,
) -> Vec<&'static str> {
    let names = FIELDS.iter().map(|field| field.name);
    names
        .filter(|name| !is_valid(&given.only(&[name])))
        .collect()
}

impl<'a> PlanForm<'a> {
    pub fn new(given: &'a PageParameters, models: Vec<&'a str>, wrong: Vec<&'static str>) -> Self {
        Self {
            given,
            models,
            wrong,
        }
    }

    pub(super) fn has_options(&self) -> bool {
        !self.given.only(&option_names()).is_empty()
    }

    pub(super) fn show(&self) -> Markup {
        let named = self.models.iter().map(|model| (*model, *model));
        let models = [("", "all")].into_iter().chain(named).collect_vec();
        html! {
            form #options action="plan.html" {
                (self.given.choice("moves", "Count on moves by", &MOVES))
                (self.given.choice("goal", "Aim for", &GOALS))
                (self.given.choice("gpu", "GPU model", &models))
                @for field in &FIELDS { (field.show_checked(self.given, &self.wrong)) }
                button { "Make this plan" }
            }
        }
    }

    /// Where the reader can do what a command or a flag does. None if no page does that.
    fn address_for(&self, code: &str) -> Option<String> {
        let address = match code.split(' ').collect_vec()[..] {
            ["--moves", whose] => self.given.with("moves", whose),
            ["--goal", goal] => self.given.with("goal", goal),
            ["--time-limit"] if self.given.get("time_limit").is_none() => {
                self.given.with("time_limit", "30s")
            }
            ["--gpu", "MODEL"] | ["--since" | "--only" | "--reserve" | "--time-limit"] => {
                "#options".into()
            }
            ["--nodes" | "--gpu"] | ["--gpu-type", ..] => "site.html".into(),
            ["--output", _] => "#configuration".into(),
            ["migtune", "policy", ..] | ["apply"] => "policy.html".into(),
            ["migtune", "recommend"] => "./".into(),
            _ => return None,
        };
        Some(address)
    }

    /// One of a plan's sentences, with a link for each thing that it suggests.
    pub(super) fn linked(&self, sentence: &str) -> Markup {
        prose_with_links(sentence, |code| self.address_for(code))
    }
}
