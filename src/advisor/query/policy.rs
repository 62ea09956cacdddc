//! A question for a policy or a pause, and the parsers of its flags. It must not know any workload or Action.

use clap::{Args, ValueEnum};

use super::Query;
use crate::{
    error::{Error, Result},
    formats::units,
    model::{
        pause::{Pause, PauseScope},
        policy::Mode,
        run::MAX_TEXT,
    },
    schedulers::Scheduler,
};

/// The forms in which a policy can be written.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum PolicyFormat {
    /// All that the scheduler needs
    Whole,
    /// Only Kubernetes' custom resource, for the chart's renewal
    Resource,
    /// What was decided for each workload, and why
    Json,
}

/// Which policy to write: for which scheduler, how far it may go, and in what form.
#[derive(Args)]
pub(crate) struct PolicyQuery {
    /// The scheduler
    #[arg(long = "for", value_name = "SCHEDULER", value_parser = ["slurm", "kubernetes"])]
    scheduler: String,
    /// advise only tells the submitter. apply also rewrites the request
    #[arg(long, value_name = "MODE", default_value = "advise", value_parser = Mode::named)]
    pub mode: Mode,
    /// With apply: send one in eight of a recurring job's runs to its next trial, where that is safe
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", hide_default_value = true, hide_possible_values = true, action = clap::ArgAction::Set)]
    pub trials: bool,
    /// How long the policy applies unless it is renewed
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = units::time_span)]
    pub valid_for: f64,
    /// Kubernetes: the namespace in which the advice is kept
    #[arg(long, value_name = "NAME", default_value = "migtune", value_parser = parse_unquoted_name)]
    pub namespace: String,
    /// Kubernetes: the API version of MutatingAdmissionPolicy, v1 from 1.36 on
    #[arg(long, value_name = "VERSION", default_value = "v1beta1", value_parser = ["v1beta1", "v1"], hide_possible_values = true)]
    pub admission_api: String,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "whole")]
    pub output: PolicyFormat,
    #[command(flatten)]
    pub query: Query,
}

/// Accepts a name only if it can be written into a policy or a command without quotes.
pub(crate) fn parse_unquoted_name(text: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte);
    if text.is_empty() || !text.bytes().all(is_plain) {
        return Err("must be letters, digits, `.`, `_`, `-` or `+`".into());
    }
    Ok(text.into())
}

impl PolicyQuery {
    /// The scheduler of `--for`. The flag's parser lets only known names through, so the fallback is never taken.
    pub fn scheduler(&self) -> Scheduler {
        Scheduler::named(&self.scheduler).unwrap_or(Scheduler::Slurm)
    }

    /// Fails if the mode is `off`, which only a targets file may say, or if trials are asked for without `apply`.
    pub(in crate::advisor) fn check_mode(&self) -> Result<()> {
        if self.mode == Mode::Off || (self.trials && self.mode != Mode::Apply) {
            return Err(Error::Usage(
                "the mode is advise or apply, and trials need apply".into(),
            ));
        }
        Ok(())
    }
}

/// Whom a pause is for. With none of these, it is for all.
#[derive(Args)]
#[group(multiple = false)]
pub(crate) struct PauseQuery {
    /// Only this user, or this namespace on Kubernetes
    #[arg(long, value_name = "NAME", value_parser = parse_paused_name)]
    user: Option<String>,
    /// Only this Slurm account, or this team on Kubernetes
    #[arg(long, value_name = "NAME", value_parser = parse_paused_name)]
    account: Option<String>,
    /// Only workloads with this name, or that match this glob
    #[arg(long, value_name = "GLOB", value_parser = parse_paused_name)]
    workload: Option<String>,
}

fn parse_paused_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || name.len() > MAX_TEXT {
        return Err(format!("must have from 1 to {MAX_TEXT} bytes"));
    }
    Ok(name.into())
}

impl PauseQuery {
    pub fn pause(self) -> Pause {
        let (scope, name) = match (self.user, self.account, self.workload) {
            (Some(user), _, _) => (PauseScope::User, user),
            (_, Some(account), _) => (PauseScope::Account, account.to_lowercase()),
            (_, _, Some(workload)) => (PauseScope::Workload, workload),
            (None, None, None) => (PauseScope::All, String::new()),
        };
        Pause { scope, name }
    }
}
