//! The questions that can be asked. Flags, HTTP parameters and the pages' forms are all parsed into these types, by
//! their flags' definitions.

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
    #[arg(long, value_name = "P", value_parser = confidence)]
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
    /// The moment as of which to decide, if that is before the history ends.
    #[arg(skip)]
    pub(crate) as_of: Option<i64>,
    /// Whether all of it is about `workload` alone, as a try on its page is.
    #[arg(skip)]
    pub(crate) is_a_try: bool,
}

fn confidence(text: &str) -> Result<f64, String> {
    units::part(text)
        .ok()
        .filter(|p| (0.5..=0.999).contains(p))
        .ok_or_else(|| "must be from 0.5 to 0.999".into())
}

/// Epoch milliseconds, from an age or a time.
pub(crate) fn moment(text: &str) -> Result<i64, String> {
    units::moment(text, chrono::Utc::now().timestamp_millis())
}

pub(crate) fn period(since: Option<i64>, until: Option<i64>) -> Result<Period> {
    if since
        .zip(until)
        .is_some_and(|(since, until)| since >= until)
    {
        return Err(Error::Usage("since must be before until".into()));
    }
    Ok(Period { since, until })
}

impl Query {
    /// What holds for the workloads that it does not show. A time, a rate or a size suits only the one that it names.
    pub(crate) fn for_others(&self) -> Self {
        let Self {
            max_slowdown,
            confidence,
            as_of,
            ..
        } = *self;
        let (profiles, allow_sharing) = (self.profiles.clone(), self.allow_sharing.clone());
        match self.workload {
            _ if self.is_a_try => Self::default(),
            Some(_) => Self {
                max_slowdown,
                confidence,
                profiles,
                allow_sharing,
                as_of,
                ..Self::default()
            },
            None => Self {
                gpu: None,
                ..self.clone()
            },
        }
    }

    /// Whether it only chooses what is shown.
    pub(crate) fn is_only_a_filter(&self) -> bool {
        Self {
            workload: None,
            gpu: None,
            is_a_try: false,
            period: Period::default(),
            ..self.clone()
        } == Self::default()
    }

    pub(super) fn options(&self, headroom: f64) -> Result<SizingOptions> {
        // A library user's numbers have not been through the parsers.
        let numbers = [
            self.max_duration_s,
            self.max_slowdown,
            self.min_throughput,
            self.max_latency_ms,
            self.work,
        ];
        if numbers
            .iter()
            .flatten()
            .any(|number| !(number.is_finite() && *number > 0.0))
        {
            return Err(Error::Usage(
                "targets and work must be numbers above 0".into(),
            ));
        }
        let way = |name: &String| {
            Sharing::named(name).ok_or_else(|| {
                Error::Usage(format!(
                    "allow_sharing {name:?} must be mps or time-slicing"
                ))
            })
        };
        let given = self
            .confidence
            .map(|p| confidence(&p.to_string()))
            .transpose();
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
            confidence: given
                .map_err(|e| Error::Usage(format!("confidence {e}")))?
                .unwrap_or(SizingOptions::default().confidence),
            headroom,
            profiles: self.profiles.clone(),
            allow_sharing: self.allow_sharing.iter().map(way).collect::<Result<_>>()?,

            ..SizingOptions::default()
        })
    }
}
