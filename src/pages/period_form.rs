//! The fields From and To, and the period that they mean. This module counts no hours.

use chrono::NaiveDate;
use maud::{Markup, html};

use super::{PageParameters, form::TextField, parameters::MAIN_LIST};
use crate::{advisor::query::moment, error::Error, model::Period};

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
    /// The page's parameters without the ends that have a mistake, for its links.
    pub readable: PageParameters,
    typed: PageParameters,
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
            readable: given.clone(),
            typed: given.clone(),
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
        let Period { since, until } = form.period;
        form.readable.0.retain(|(name, _)| match name.as_str() {
            "since" => since.is_some(),
            "until" => until.is_some(),
            _ => true,
        });
        form
    }

    /// The period, for a route that has no form in which to show a mistake.
    pub fn checked(given: &PageParameters) -> Result<Period, Error> {
        let form = Self::read(given);
        if form.is_wrong() {
            return Err(Error::Usage(
                "since and until must be dates or ages, in that order".into(),
            ));
        }
        Ok(form.period)
    }

    pub fn is_wrong(&self) -> bool {
        self.mistake_in_from.is_some() || self.mistake_in_to.is_some()
    }

    /// The id of the list that a form leads to. None if the form has a mistake, so that the browser goes to that.
    pub(super) fn id_of_answer(&self) -> Option<&'static str> {
        (!self.is_wrong()).then_some(MAIN_LIST)
    }

    pub(super) fn is_filled(&self) -> bool {
        self.typed.get(FROM.name).is_some() || self.typed.get(TO.name).is_some()
    }

    pub(super) fn fields(&self) -> Markup {
        html! { (FROM.show(&self.typed, self.mistake_in_from)) (TO.show(&self.typed, self.mistake_in_to)) }
    }
}
