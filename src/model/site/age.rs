//! What every answer says of the site that it rests on. This module does not read the clock, or know the site's offers.

use std::fmt;

use serde::Serialize;

use super::SiteSource;
use crate::model::display::show_count;

/// Where an answer's Site is from, and how old it is. Both are null if the site is not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct SiteAge {
    /// Where the listing came from.
    pub source: Option<SiteSource>,
    /// The listing's age, in whole hours.
    pub age_hours: Option<i64>,
    /// The offers that the answer leaves out because the listing does not settle them, each with the flag that does.
    pub unsettled: Vec<String>,
}

impl SiteAge {
    /// Where the Site is from, as a sentence without its full stop.
    pub fn origin(&self) -> String {
        let source = match self.source {
            None => return "The site is not known".into(),
            Some(SiteSource::Slurm) => "Slurm's listing",
            Some(SiteSource::Kubectl) => "kubectl's listing",
            Some(SiteSource::KubeStateMetrics) => "kube-state-metrics",
            Some(SiteSource::Telemetry) => "telemetry",
            Some(SiteSource::File) => "a list of nodes",
        };
        let age = match self.age_hours {
            None => String::new(),
            Some(0) => ", under an hour old".into(),
            Some(hours @ ..48) => format!(", {} old", show_count(hours as usize, "hour")),
            Some(hours) => format!(", {} days old", hours / 24),
        };
        format!("The site is from {source}{age}")
    }

    /// A sentence for each offer that is not settled, without its full stop.
    pub fn omissions(&self) -> impl Iterator<Item = String> {
        self.unsettled
            .iter()
            .map(|question| format!("This answer leaves out {question}"))
    }
}

impl fmt::Display for SiteAge {
    /// The origin and the omissions, without the last full stop.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin())?;
        for omission in self.omissions() {
            write!(f, ". {omission}")?;
        }
        Ok(())
    }
}
