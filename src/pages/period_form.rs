//! The fields From and To, and the period that they mean. This module counts no hours.

use chrono::NaiveDate;
use maud::{Markup, html};

use super::{PageParameters, form::TextField};
use crate::{advisor::query::moment, model::Period};

const FROM: TextField = TextField {
    name: "since",
    label: "From",
    example: "2026-03-01",
    hint: "From must be a date such as 2026-03-01, or an age such as 30d. The figures below start with the history.",
};
const TO: TextField = TextField {
    name: "until",
    label: "To",
    example: "2026-03-31",
    hint: "To must be a date such as 2026-03-31, or an age such as 7d. The figures below end with the history.",
};
const OUT_OF_ORDER: &str =
    "To must not be before From. The figures below are for the whole history.";

/// What was typed into the two fields.
pub(crate) struct PeriodForm {
    /// An end that is empty, or cannot be read, is open.
    pub period: Period,
    mistake_in_from: Option<&'static str>,
    mistake_in_to: Option<&'static str>,
}

/// The day in To is the period's last, so the period ends when the next day begins. An age or a time is taken as it is.
fn end_of_period(text: &str) -> Result<i64, String> {
    let day = text.trim().replace('/', "-").parse::<NaiveDate>();
    match day.ok().and_then(|day| day.succ_opt()) {
        Some(next_day) => moment(&next_day.to_string()),
        None => moment(text),
    }
}

impl PeriodForm {
    pub fn read(given: &PageParameters) -> Self {
        let since = given.get(FROM.name).map(moment).transpose();
        let until = given.get(TO.name).map(end_of_period).transpose();
        let mut form = Self {
            mistake_in_from: since.is_err().then_some(FROM.hint),
            mistake_in_to: until.is_err().then_some(TO.hint),
            period: Period {
                since: since.unwrap_or_default(),
                until: until.unwrap_or_default(),
            },
        };
        if let (Some(since), Some(until)) = (form.period.since, form.period.until)
            && since >= until
        {
            form.period = Period::default();
            form.mistake_in_to = Some(OUT_OF_ORDER);
        }
        form
    }

    /// What is wrong with the first field that has a mistake. None if both can be read.
    pub fn mistake(&self) -> Option<&'static str> {
        self.mistake_in_from.or(self.mistake_in_to)
    }

    pub(super) fn fields(&self, given: &PageParameters) -> Markup {
        html! { (FROM.show(given, self.mistake_in_from)) (TO.show(given, self.mistake_in_to)) }
    }
}
