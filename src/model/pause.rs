//! An operator's order that the policy is to rewrite nothing for a while. This module does not know whose jobs it covers.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// Whose requests the policy leaves alone until the operator resumes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Pause {
    /// What sort of thing `name` names.
    pub scope: PauseScope,
    /// The user, the account, or the workload's name or glob. Empty for a pause of all.
    pub name: String,
}

/// What a pause covers.
#[derive(
    Debug, Clone, Copy, PartialEq, Serialize, Deserialize, IntoStaticStr, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum PauseScope {
    All,
    User,
    Account,
    Workload,
}

impl PauseScope {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::All, Self::User, Self::Account, Self::Workload];
        all.into_iter().find(|scope| scope.name() == name)
    }
}

/// Says whom the pause is for, as in `for the user ann`.
impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.scope {
            PauseScope::All => write!(f, "for all"),
            scope => write!(f, "for the {} {}", scope.name(), self.name),
        }
    }
}

/// What the server says once a pause has been added or ended.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct PauseReply {
    /// How many known workloads that pause covers.
    pub workloads: usize,
    /// Every pause that now holds.
    pub pauses: Vec<Pause>,
}
