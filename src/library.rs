//! The functions that other programs call.
//!
//! They use the built-in catalog and prior, and must not depend on a history, a site or the environment.

use serde::Serialize;

use crate::{
    advisor::{self, Advisor, PlanQuery, PlanSubject, Query},
    error::Error,
    history::input,
    model::{Outcome, Site, plan::Plan},
    report::Report,
};

/// Advises on runs as CSV, JSON or JSON Lines, or on the output of `sacct` or `condor_history`.
///
/// [`Query::gpu`] gives the model where the input names none, or an ambiguous one. Benchmark files need flags that
/// only the command line has.
pub fn recommend(runs: impl std::io::Read, query: &Query) -> Result<Report, Error> {
    let advisor = Advisor::default();
    let runs = input::read("runs", runs, advisor.context(query.gpu.as_deref()))?;
    Ok(Report::of(&advisor.advise(runs, query)?))
}

/// One execution of a workload. The fields are the columns of docs/runs.md, and `None` means unknown.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// The name that all runs of one job share.
    pub workload: String,
    /// The GPU model, as the catalog, NVML or DCGM names it.
    pub gpu: String,
    /// The MIG profile, or `full` for MIG off.
    pub profile: String,
    /// How the run ended.
    #[serde(serialize_with = "outcome_name")]
    pub outcome: Outcome,
    /// When the run started, in milliseconds since 1970.
    #[serde(rename = "started_at")]
    pub started_at_ms: Option<i64>,
    /// How long the run took.
    pub duration_s: Option<f64>,
    /// Units per second, of one process.
    pub throughput: Option<f64>,
    /// The time of one request or step.
    pub latency_ms: Option<f64>,
    /// Units done, where runs differ in size.
    pub work: Option<f64>,
    /// The peak of GPU memory.
    pub memory_used_mib: Option<f64>,
    /// The mean SM activity, from 0 to 1.
    pub sm_active: Option<f64>,
    /// The mean engine activity, or NVML's utilisation, from 0 to 1.
    pub gr_engine_active: Option<f64>,
    /// The mean DRAM activity, from 0 to 1.
    pub dram_active: Option<f64>,
    /// The devices that the run held at once.
    pub gpu_count: Option<u32>,
    /// The job's own time target.
    pub target_s: Option<f64>,
    /// The scheduler's time limit.
    pub time_limit_s: Option<f64>,
    /// `slurm`, `kubernetes` or `htcondor` picks the form of [`Recommendation::requests`](crate::Recommendation).
    pub scheduler: Option<String>,
    /// Runs with the same id whose spans overlap are one run.
    pub job_id: Option<String>,
}

fn outcome_name<S: serde::Serializer>(outcome: &Outcome, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(outcome.name())
}

impl RunRecord {
    /// A run that completed, of which nothing else is known yet.
    pub fn new(workload: &str, gpu: &str, profile: &str) -> Self {
        Self {
            workload: workload.into(),
            gpu: gpu.into(),
            profile: profile.into(),
            ..Self::default()
        }
    }
}

/// Advises on typed runs. They are checked as the rows of a file are, and a number that is not finite is unknown.
///
/// ```
/// let mut run = migtune::RunRecord::new("embed", "A100-40GB", "full");
/// run.duration_s = Some(3600.0);
/// run.sm_active = Some(0.01);
/// run.memory_used_mib = Some(3000.0);
/// run.scheduler = Some("slurm".into());
///
/// let report = migtune::recommend_runs(&[run], &migtune::Query::default())?;
/// assert_eq!(report.recommendations[0].requests[0].text, "#SBATCH --gres=gpu:1g.5gb:1");
/// # Ok::<(), migtune::Error>(())
/// ```
pub fn recommend_runs(runs: &[RunRecord], query: &Query) -> Result<Report, Error> {
    let json = serde_json::to_vec(runs).map_err(|e| Error::Input(e.to_string()))?;
    recommend(&json[..], query)
}

/// Lays out the given number of instances of each profile, on as few GPUs of one model as it can.
///
/// ```
/// let plan = migtune::plan("A100-40GB", &[("1g.5gb", 5), ("3g.20gb", 2)])?;
/// assert_eq!((plan.gpus_used, plan.optimal), (2, true));
/// # Ok::<(), migtune::Error>(())
/// ```
pub fn plan(gpu: &str, demand: &[(&str, usize)]) -> Result<Plan, Error> {
    let counts = demand
        .iter()
        .map(|(profile, count)| (profile.to_string(), *count))
        .collect();
    let query = Query {
        gpu: Some(gpu.into()),
        ..Query::default()
    };
    let how = PlanQuery {
        query,
        ..PlanQuery::default()
    };
    advisor::plan(
        &Advisor::default(),
        PlanSubject::Counts(counts),
        &Site::default(),
        &how,
    )
}
