//! The questions that can be asked. Flags, HTTP parameters and the pages' forms are all parsed into these types, by
//! their flags' definitions.
//!
//! A question must not know the history or the site, so it can be parsed before either is read.

pub(crate) mod parameters;
pub(crate) mod plan;
pub(crate) mod policy;

use clap::Args;

use crate::{
    error::{Error, Result},
    formats::units,
    model::{Sharing, Target, period::Period},
    tuning::SizingOptions,
};

/// What to ask. The default asks about every workload, with a target of 1.25x slowdown.
#[derive(Debug, Clone, Default, PartialEq, Args)]
#[non_exhaustive]
pub struct Query {
    /// Show only workloads with this name, or that match this glob. A target given with it outranks all others
    #[arg(long, value_name = "GLOB")]
    pub workload: Option<String>,
    /// Only this GPU model. Also the model of rows that name none, or an ambiguous one
    #[arg(long, value_name = "MODEL")]
    pub gpu: Option<String>,
    /// The longest that a run may take, such as 2h or 1-00:00:00 (a bare number is seconds)
    #[arg(long = "target", value_name = "DURATION", value_parser = units::time_span)]
    pub max_duration_s: Option<f64>,
    /// The most that a job may slow down against the largest profile it ran on [default: 1.25]
    #[arg(long, value_name = "FACTOR", value_parser = units::slowdown)]
    pub max_slowdown: Option<f64>,
    /// The least throughput of one process
    #[arg(long, value_name = "N", value_parser = units::positive)]
    pub min_throughput: Option<f64>,
    /// The longest latency, such as 7ms
    #[arg(long = "max-latency", value_name = "DURATION", value_parser = units::latency)]
    pub max_latency_ms: Option<f64>,
    /// The size of the real job, in the units of the runs' `work` column
    #[arg(long, value_name = "N", value_parser = units::positive)]
    pub work: Option<f64>,
    /// The chance that a bound holds, from 0.5 to 0.999 [default: 0.9]
    #[arg(long, value_name = "P", value_parser = parse_confidence)]
    pub confidence: Option<f64>,
    /// Advise only these profiles, such as 1g.10gb,3g.40gb,full
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub profiles: Vec<String>,
    /// Also advise settings in which processes share an instance: mps, time-slicing
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = ["mps", "time-slicing"], hide_possible_values = true)]
    pub allow_sharing: Vec<String>,
    /// The time within which hours count.
    #[arg(skip)]
    pub(crate) period: Period,
    /// The moment as of which to decide. None, or a moment after the history ends, decides as of that end.
    #[arg(skip)]
    pub(crate) as_of: Option<i64>,
    /// Whether every option holds for `workload` alone, as when a target is tried on that workload's page.
    #[arg(skip)]
    pub(crate) is_about_one_workload: bool,
}

fn parse_confidence(text: &str) -> Result<f64, String> {
    match units::part(text) {
        Ok(chance) if (0.5..=0.999).contains(&chance) => Ok(chance),
        _ => Err("must be from 0.5 to 0.999".into()),
    }
}

/// Parses an age such as `30d`, or a time, into epoch milliseconds.
pub(crate) fn moment(text: &str) -> Result<i64, String> {
    units::moment(text, chrono::Utc::now().timestamp_millis())
}

/// The period between two moments. A missing end is open. Fails if the ends are not in order.
pub(crate) fn period(since: Option<i64>, until: Option<i64>) -> Result<Period> {
    if let (Some(since), Some(until)) = (since, until)
        && since >= until
    {
        return Err(Error::Usage("since must be before until".into()));
    }
    Ok(Period { since, until })
}

impl Query {
    /// Returns the question by which to size the workloads that this one does not show, whose jobs still take room on
    /// the site. If the options are for one workload alone, that is the default question. If no workload is named,
    /// every option but the GPU model carries over. Otherwise only the options that suit any workload do.
    pub(crate) fn for_other_workloads(&self) -> Self {
        if self.is_about_one_workload {
            return Self::default();
        }
        if self.workload.is_none() {
            return Self {
                gpu: None,
                ..self.clone()
            };
        }
        // A time, a rate or a size of work suits only the workload that was named. These options suit any.
        Self {
            max_slowdown: self.max_slowdown,
            confidence: self.confidence,
            profiles: self.profiles.clone(),
            allow_sharing: self.allow_sharing.clone(),
            as_of: self.as_of,
            ..Self::default()
        }
    }

    /// Whether the question only chooses what is shown, so that the default question's Analysis answers it.
    pub(crate) fn is_only_a_filter(&self) -> bool {
        let without_filters = Self {
            workload: None,
            gpu: None,
            is_about_one_workload: false,
            period: Period::default(),
            ..self.clone()
        };
        without_filters == Self::default()
    }

    /// Converts the question to the options for sizing. An option that was not given has its default, and `headroom` is
    /// passed on unchecked.
    ///
    /// Fails if a target, the work, the confidence or a kind of sharing is not valid. They are checked here because a
    /// library user's values have not been through the flags' parsers.
    pub(super) fn options(&self, headroom: f64) -> Result<SizingOptions> {
        self.check_numbers_are_positive()?;
        let target = Target {
            max_duration_s: self.max_duration_s,
            max_slowdown: self.max_slowdown,
            min_throughput: self.min_throughput,
            max_latency_ms: self.max_latency_ms,
            ..Target::default()
        };
        Ok(SizingOptions {
            target,
            target_is_specific: self.workload.is_some() && target != Target::default(),
            work: self.work,
            confidence: self.checked_confidence()?,
            headroom,
            profiles: self.profiles.clone(),
            allow_sharing: self
                .allow_sharing
                .iter()
                .map(|name| parse_sharing(name))
                .collect::<Result<_>>()?,
            ..SizingOptions::default()
        })
    }

    /// Fails unless each target and size of work that was given is a finite number above 0.
    fn check_numbers_are_positive(&self) -> Result<()> {
        let numbers = [
            self.max_duration_s,
            self.max_slowdown,
            self.min_throughput,
            self.max_latency_ms,
            self.work,
        ];
        let mut given = numbers.into_iter().flatten();
        if given.all(|number| number.is_finite() && number > 0.0) {
            return Ok(());
        }
        Err(Error::Usage(
            "targets and work must be numbers above 0".into(),
        ))
    }

    /// The confidence that was given, or else the default. Fails if it is out of range.
    fn checked_confidence(&self) -> Result<f64> {
        let Some(given) = self.confidence else {
            return Ok(SizingOptions::default().confidence);
        };
        parse_confidence(&given.to_string())
            .map_err(|cause| Error::Usage(format!("confidence {cause}")))
    }
}

/// Parses the name of a way to share an instance. Fails if the name is not known.
fn parse_sharing(name: &str) -> Result<Sharing> {
    Sharing::named(name).ok_or_else(|| {
        Error::Usage(format!(
            "allow_sharing {name:?} must be mps or time-slicing"
        ))
    })
}
