//! How a workload was configured for a run. This module knows nothing of the device that the run had.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

/// How several processes share one instance.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Sharing {
    Mps,
    TimeSlicing,
}

impl Sharing {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// None unless `name` is exactly what [`Self::name`] gives.
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

/// How a workload was configured. Each setting has its own curve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, utoipa::ToSchema)]
pub(crate) struct Setting {
    /// The batch size. Null if it is not known.
    pub batch_size: Option<u32>,
    /// How the clients share an instance. Null for one client, or if it is not known.
    pub sharing: Option<Sharing>,
    /// How many processes share an instance.
    pub clients: u32,
    /// The load that a benchmark offered, in requests per 1,000 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_ks: Option<u32>,
    /// The items in each of a benchmark's requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_batch_size: Option<u32>,
}

impl fmt::Display for Setting {
    /// Writes `batch 8, 2 clients by mps`, or nothing for one process with no batch size.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if let Some(size) = self.batch_size {
            parts.push(format!("batch {size}"));
        }
        if self.clients > 1 {
            parts.push(match self.sharing {
                Some(sharing) => format!("{} clients by {}", self.clients, sharing.name()),
                None => format!("{} clients", self.clients),
            });
        }
        if let Some(rate) = self.requests_per_ks {
            parts.push(format!("{} requests/s", f64::from(rate) / 1000.0));
        }
        if let Some(size) = self.request_batch_size {
            parts.push(format!("{size} in each request"));
        }
        f.write_str(&parts.join(", "))
    }
}
