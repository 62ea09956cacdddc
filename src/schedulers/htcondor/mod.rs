//! HTCondor: its jobs, their ads, and the lines of a submit file. It has no listing of nodes and no policy.
//!
//! Nothing in the folder knows another scheduler, or runs an HTCondor command.

pub(crate) mod history;
mod job_ad;
pub(crate) mod process;
pub(crate) mod submit;

use std::sync::LazyLock;

use super::{
    cgroup::Cgroups,
    process::ProcessInfo,
    traits::{AccountingReader, JobNaming, RequestWriter, TableReader},
};
use crate::{
    formats::{SourceContext, cells::ColumnFault, json::JsonObject},
    model::{
        Run,
        request::{Ask, Request},
        site::Route,
        workload::JobName,
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

pub(super) const HTCONDOR: &str = "htcondor";

static CONVENTIONS: LazyLock<Conventions> =
    LazyLock::new(|| Conventions::parse(include_str!("conventions.toml")));

/// HTCondor's implementation of the traits.
pub(super) struct Htcondor;

/// Names the job that an ad describes. `attribute` looks one up, whatever its case. None if the ad has no job id.
fn job_in_ad(attribute: impl Fn(&str) -> Option<String>, owner: &str) -> Option<JobName> {
    let number = |name| attribute(name)?.parse::<u64>().ok();
    let id = format!("{}.{}", number("ClusterId")?, number("ProcId")?);
    let program = || attribute("Cmd")?.rsplit('/').next().map(String::from);
    let name = attribute("JobBatchName")
        .or_else(program)
        .unwrap_or_default();
    let job = Htcondor.job_named(&id, owner, &name);
    Some(CONVENTIONS.label(job, attribute))
}

impl JobNaming for Htcondor {
    fn job_of_process(
        &self,
        process: &ProcessInfo,
        cgroups: &Cgroups,
        node: &str,
    ) -> Option<JobName> {
        let slot = cgroups.find(process::slot)?;
        let owner = process.owner();
        let named_by_slot = || JobName::new(HTCONDOR, &format!("{node}/{slot}"), &owner);
        Some(process::job(process, &owner).unwrap_or_else(named_by_slot))
    }

    fn job_in_labels(&self, _: &Series) -> Option<JobName> {
        None
    }

    fn job_named(&self, id: &str, owner: &str, name: &str) -> JobName {
        CONVENTIONS.name(JobName::new(HTCONDOR, id, owner), name)
    }

    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }
}

impl AccountingReader for Htcondor {
    fn sources(&self) -> &'static [&'static str] {
        &[HTCONDOR]
    }

    fn table_reader(&self, _: &[String]) -> Option<TableReader> {
        None
    }

    fn explain_headless_table(&self, _: &str) -> Option<String> {
        None
    }

    fn runs_in_json(
        &self,
        record: &JsonObject,
        context: SourceContext,
    ) -> Option<Result<Vec<Run>, ColumnFault>> {
        history::is_ad(record).then(|| history::attempts(record, context))
    }
}

impl RequestWriter for Htcondor {
    fn request(&self, ask: &Ask) -> Request {
        Request::new(
            HTCONDOR,
            submit::lines(ask),
            "`condor_gpu_discovery -extra` shows what your slices advertise",
        )
    }

    fn route(&self, _: &Ask) -> Route {
        Route::default()
    }

    fn time_limit_setting(&self) -> &'static str {
        "allowed_execute_duration"
    }
}
