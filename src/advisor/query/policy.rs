//! A question for a policy, and its answer.

use clap::{Args, ValueEnum};

use super::Query;
use crate::{
    advisor::{Advisor, Analysis},
    error::{Error, Result},
    formats::units,
    model::{
        Site,
        policy::{Installation, Mode, Policy, PolicyPart},
    },
    report::policy::Writer,
    schedulers::Scheduler,
    usage::DecidedWorkload,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum PolicyFormat {
    /// All that the scheduler needs
    Whole,
    /// Only Kubernetes' custom resource, for the chart's renewal
    Resource,
    /// What was decided for each workload, and why
    Json,
}

#[derive(Args)]
pub(crate) struct PolicyQuery {
    /// The scheduler
    #[arg(long = "for", value_name = "SCHEDULER", value_parser = ["slurm", "kubernetes"])]
    scheduler: String,
    /// advise only tells the submitter. apply also rewrites the request
    #[arg(long, value_name = "MODE", default_value = "advise", value_parser = Mode::named)]
    mode: Mode,
    /// With apply: send one in eight of a recurring job's runs to its next trial, where that is safe
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", hide_default_value = true, hide_possible_values = true, action = clap::ArgAction::Set)]
    trials: bool,
    /// Slurm: how long the policy applies unless it is renewed
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = units::time_span)]
    valid_for: f64,
    /// Kubernetes: where the ConfigMap is kept
    #[arg(long, value_name = "NAME", default_value = "migtune", value_parser = plain)]
    namespace: String,
    /// Kubernetes: the API version of MutatingAdmissionPolicy, v1 from 1.36 on
    #[arg(long, value_name = "VERSION", default_value = "v1beta1", value_parser = ["v1beta1", "v1"], hide_possible_values = true)]
    admission_api: String,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "whole")]
    pub output: PolicyFormat,
    #[command(flatten)]
    pub query: Query,
}

pub(crate) fn plain(text: &str) -> Result<String, String> {
    let is_plain = !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte));
    is_plain
        .then(|| text.into())
        .ok_or_else(|| "must be letters, digits, `.`, `_`, `-` or `+`".into())
}

impl PolicyQuery {
    pub fn scheduler(&self) -> Scheduler {
        Scheduler::named(&self.scheduler).unwrap_or(Scheduler::Slurm)
    }
}

impl Advisor {
    /// Where neither the runs nor the site name a scheduler, a policy is decided for the one that it is written for.
    fn under_scheduler(&self, analysis: &Analysis, scheduler: Scheduler) -> Analysis {
        let site = &*analysis.site;
        let assumed = Site {
            scheduler: site.scheduler.or(Some(scheduler.name())),
            ..site.clone()
        };
        let differs = |decided: &DecidedWorkload| {
            decided.sized.scheduler(site) != decided.sized.scheduler(&assumed)
        };
        self.decided_on(
            analysis,
            if analysis.decided_workloads.iter().any(differs) {
                &assumed
            } else {
                site
            },
        )
    }

    /// The policy, and its text. `blind` says why failures would not be seen.
    pub fn policy(
        &self,
        analysis: &Analysis,
        asked: &PolicyQuery,
        blind: Option<String>,
    ) -> Result<(Policy, String)> {
        if asked.mode == Mode::Off || (asked.trials && asked.mode != Mode::Apply) {
            return Err(Error::Usage(
                "the mode is advise or apply, and trials need apply".into(),
            ));
        }
        let analysis = self.under_scheduler(analysis, asked.scheduler());
        let site = &*analysis.site;
        let all = &analysis.decided_workloads;
        let language = asked
            .scheduler()
            .policy()
            .ok_or_else(|| Error::Usage("that scheduler has no policy".into()))?;
        let writer = Writer {
            scheduler: asked.scheduler(),
            language,
            mode: asked.mode,
            has_trials: asked.trials,
            valid_s: asked.valid_for,
            site,

            now: chrono::Utc::now().timestamp_millis(),
            blind,
        };
        let filter = self.filter(&asked.query)?;
        filter.check(all.iter().map(DecidedWorkload::advice))?;
        let all = &all
            .iter()
            .map(|decided| decided.within(asked.query.period))
            .collect::<Vec<_>>();
        let policy = writer.policy(all, |decided| {
            filter.shows(&decided.advice().workload, &decided.advice().gpu)
        });
        let installation = Installation {
            namespace: &asked.namespace,
            admission_api: &asked.admission_api,
            part: match asked.output {
                PolicyFormat::Resource => PolicyPart::CustomResource,
                _ => PolicyPart::Whole,
            },
        };
        let text = match asked.output {
            PolicyFormat::Json => {
                serde_json::to_string(&policy).map_err(|e| Error::io("JSON", e))? + "\n"
            }
            _ => language.write(&policy, site, &installation),
        };
        Ok((policy, text))
    }
}
