//! The form in which an operator says what a site's unclear devices are, and the command that follows from the answers.
//!
//! The form changes nothing. This module does not know why a device is unclear.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    PageParameters, ServerCommands, ShellFlag,
    parts::{name, restart, sentence},
    text::prose,
};
use crate::{
    formats::SourceContext,
    model::{
        Site,
        display::show_some,
        site::{Node, SettlingFlag},
    },
    schedulers::site::models::whole_gpu_meant,
};

/// One thing that the listing leaves open, and what the operator has answered.
struct Question<'a> {
    text: String,
    /// The names of the nodes that have the devices.
    nodes: String,
    /// None if no flag can settle it.
    flag: Option<&'a SettlingFlag>,
    /// None if nothing was typed. An error says why the answer cannot be right.
    answer: Option<Result<ShellFlag, String>>,
}

/// Every open question of a site.
pub(crate) struct SettlingForm<'a> {
    questions: Vec<Question<'a>>,
    given: &'a PageParameters,
}

fn parameter_of(flag: &SettlingFlag) -> String {
    format!("is:{}", flag.device_name)
}

fn nodes_asked_about(site: &Site, question: &str) -> String {
    let has_it = |node: &&Node| {
        site.offers_on(&node.name)
            .any(|offer| offer.open_question().as_deref() == Some(question))
    };
    let names = site
        .nodes()
        .iter()
        .filter(has_it)
        .map(|node| &node.name)
        .collect_vec();
    show_some(names.into_iter(), ", ")
}

fn checked_answer(
    flag: &SettlingFlag,
    meant: &str,
    context: SourceContext,
) -> Result<ShellFlag, String> {
    let is_a_slice = whole_gpu_meant(meant, context)?.is_none();
    if is_a_slice && flag.device_name.is_empty() {
        return Err(
            "untyped devices cannot be declared as slices; give them a type in the scheduler"
                .into(),
        );
    }
    Ok(ShellFlag::new(flag.name(), &flag.value(meant)))
}

impl<'a> SettlingForm<'a> {
    pub fn read(site: &'a Site, given: &'a PageParameters, context: SourceContext) -> Self {
        let mut questions = Vec::<Question>::new();
        let open = site
            .offers
            .iter()
            .filter_map(|offer| Some((offer.open_question()?, offer)));
        for (text, offer) in open.unique_by(|(text, _)| text.clone()) {
            // One flag settles all the devices of a name, so it gets one field.
            let has_field = |flag: &SettlingFlag| {
                questions
                    .iter()
                    .filter_map(|asked| asked.flag)
                    .any(|asked| asked.device_name == flag.device_name)
            };
            let flag = offer.settled_by.as_deref().filter(|flag| !has_field(flag));
            let mut answer = None;
            if let Some(flag) = flag
                && let Some(meant) = given.get(&parameter_of(flag))
            {
                answer = Some(checked_answer(flag, meant.trim(), context));
            }
            let nodes = nodes_asked_about(site, &text);
            questions.push(Question {
                text,
                nodes,
                flag,
                answer,
            });
        }
        Self { questions, given }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.questions.is_empty()
    }

    pub fn is_wrong(&self) -> bool {
        self.questions
            .iter()
            .any(|question| matches!(question.answer, Some(Err(_))))
    }

    fn field(&self, number: usize, flag: &SettlingFlag, mistake: Option<&String>) -> Markup {
        let parameter = parameter_of(flag);
        let example = flag.choices.first().map_or("A100-80GB", String::as_str);
        html! {
            label.wide {
                "They are"
                input name=(parameter) value=[self.given.get(&parameter)] list={ "choices-" (number) } placeholder={ "e.g. " (example) }
                    aria-invalid=[mistake.map(|_| "true")] autofocus[mistake.is_some()];
                @if let Some(mistake) = mistake { span.mistake role="alert" { (prose(&sentence(mistake))) } }
            }
            datalist id={ "choices-" (number) } { @for choice in &flag.choices { option value=(choice) {} } }
        }
    }

    /// The questions and, once any is answered and none wrongly, the command that has all the answers.
    pub(super) fn show(&self, commands: &ServerCommands) -> Markup {
        let answers = self
            .questions
            .iter()
            .filter_map(|question| question.answer.clone()?.ok())
            .collect_vec();
        html! {
            form.questions action="site.html#answer" {
                @for (number, question) in self.questions.iter().enumerate() {
                    p {
                        (prose(&question.text)) ". " span.soft { "On " (name(&question.nodes)) "." }
                        @if question.flag.is_some_and(|flag| flag.device_name.is_empty()) {
                            " If these nodes differ, give each a GRES type or a feature that names its model instead."
                        }
                    }
                    @if let Some(flag) = question.flag {
                        (self.field(number, flag, question.answer.as_ref().and_then(|answer| answer.as_ref().err())))
                    }
                }
                @if self.questions.iter().any(|question| question.flag.is_some()) { button { "Write the command" } }
            }
            @if !answers.is_empty() && !self.is_wrong() { div #answer { (restart(commands, &answers)) } }
        }
    }
}
