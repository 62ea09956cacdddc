//! A question for a policy, as flags and query parameters both put it.

use clap::{Args, FromArgMatches, ValueEnum};

use super::Advisor;
use crate::{
    error::{Error, Result},
    formats::{Site, units},
    hardware::Clues,
    model::{
        fleet::Offer,
        policy::{Mode, Spelling},
    },
    policy::Maker,
    schedulers::Scheduler,
    usage::Books,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum PolicyFormat {
    /// All that the scheduler needs
    Whole,
    /// Only Kubernetes' ConfigMap, for a renewal
    Configmap,
    /// What was decided for each workload, and why
    Json,
}

#[derive(Args)]
pub(crate) struct PolicyQuery {
    /// The scheduler
    #[arg(long = "for", value_name = "SCHEDULER", required = true, value_parser = ["slurm", "kubernetes"])]
    scheduler: Option<String>,
    /// advise only tells the submitter. apply also rewrites the request
    #[arg(long, value_name = "MODE", default_value = "advise", value_parser = Mode::named)]
    mode: Mode,
    /// With apply: send one in eight of a recurring job's runs to its next trial, where that is safe
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", hide_default_value = true, hide_possible_values = true, action = clap::ArgAction::Set)]
    trials: bool,
    /// Slurm: how long the policy applies unless it is renewed
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = units::time_span)]
    valid_for: f64,
    /// Slurm: the site's GRES type for each profile, such as 1g.10gb=a100_1g or A30:1g.6gb=small
    #[arg(long, value_name = "PROFILE=TYPE", value_delimiter = ',', value_parser = spelt)]
    gres: Vec<(String, String)>,
    /// Slurm: the partition that has each profile, such as 1g.10gb=mig
    #[arg(long, value_name = "PROFILE=NAME", value_delimiter = ',', value_parser = spelt)]
    partition: Vec<(String, String)>,
    /// Kubernetes: where the ConfigMap is kept [default: migtune]
    #[arg(long, value_name = "NAME", value_parser = plain)]
    namespace: Option<String>,
    /// Kubernetes: the API version of MutatingAdmissionPolicy, v1 from 1.36 on [default: v1beta1]
    #[arg(long, value_name = "VERSION", value_parser = ["v1beta1", "v1"], hide_possible_values = true)]
    admission_api: Option<String>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "whole")]
    pub output: PolicyFormat,
}

fn plain(text: &str) -> Result<String, String> {
    let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte));
    is_plain.then(|| text.into()).ok_or_else(|| "must be letters, digits, `.`, `_`, `-` or `+`".into())
}

fn spelt(text: &str) -> Result<(String, String), String> {
    let (profile, name) = text.split_once('=').ok_or("must be PROFILE=NAME")?;
    Ok((profile.trim().into(), plain(name.trim())?))
}

impl PolicyQuery {
    fn command() -> clap::Command {
        Self::augment_args(clap::Command::new("").no_binary_name(true).disable_help_flag(true))
    }

    /// The name and the description of each query parameter, which are those of its flag.
    pub fn parameters() -> Vec<(String, String)> {
        let describe = |flag: &clap::Arg| Some((flag.get_long()?.replace('-', "_"), flag.get_help()?.to_string()));
        Self::command().get_arguments().filter_map(describe).collect()
    }

    pub fn from_parameters(given: &[(String, String)]) -> Result<Self> {
        let known = Self::parameters();
        if let Some((name, _)) = given.iter().find(|(name, _)| known.iter().all(|(known, _)| known != name)) {
            return Err(Error::Usage(format!("unknown parameter {name:?}; /openapi.json lists them")));
        }
        let flags = given.iter().map(|(name, text)| format!("--{}={text}", name.replace('_', "-")));
        let parsed = Self::command().try_get_matches_from(flags).and_then(|found| Self::from_arg_matches(&found));
        parsed.map_err(|e| Error::Usage(e.to_string().split("\n\n").take(1).collect::<String>().replace("error: ", "")))
    }
}

impl Advisor {
    /// The policy as text, and its warnings.
    pub fn policy(
        &self,
        all: &[&Books],
        query: &PolicyQuery,
        offer: &Offer,
        site: &Site,
    ) -> Result<(String, Vec<String>)> {
        if query.mode == Mode::Off || (query.trials && query.mode != Mode::Apply) {
            return Err(Error::Usage("the mode is advise or apply, and trials need apply".into()));
        }
        let scheduler =
            query.scheduler.as_deref().and_then(Scheduler::named).ok_or_else(|| Error::Usage("give --for".into()))?;
        let spelling = self.spelling(query, site)?;
        let maker = Maker {
            scheduler,
            mode: query.mode,
            has_trials: query.trials,
            valid_s: query.valid_for,
            spelling: &spelling,
            offer,
            names: &site.names,
            rules: &self.rules,
            catalog: &self.catalog,
            now: chrono::Utc::now().timestamp_millis(),
        };
        let policy = maker.policy(all);
        let text = match query.output {
            PolicyFormat::Json => serde_json::to_string(&policy).map_err(|e| Error::io("JSON", e))? + "\n",
            format => {
                scheduler.adapter().policy(&policy, &spelling, format == PolicyFormat::Configmap).unwrap_or_default()
            }
        };
        Ok((text, policy.warnings))
    }

    fn spelling(&self, query: &PolicyQuery, site: &Site) -> Result<Spelling> {
        let model = |name: &str| self.catalog.model(name, Clues::default());
        let by_profile = |given: &[(String, String)]| {
            let keyed = |(key, name): &(String, String)| match key.split_once(':') {
                Some((gpu, profile)) => Ok((format!("{}:{profile}", model(gpu).map_err(Error::Usage)?), name.clone())),
                None => Ok((key.clone(), name.clone())),
            };
            given.iter().map(keyed).collect::<Result<_>>()
        };
        let whole =
            site.gpu_types.iter().filter_map(|(kind, meant)| Some((kind.clone(), model(meant).ok()?.to_string())));
        Ok(Spelling {
            gres: by_profile(&query.gres)?,
            partitions: by_profile(&query.partition)?,
            whole_types: whole.collect(),
            namespace: query.namespace.clone(),
            admission_api: query.admission_api.clone(),
        })
    }
}
