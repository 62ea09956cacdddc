//! HTCondor.

pub(crate) mod history;
pub(crate) mod process;
pub(crate) mod submit;

use std::sync::LazyLock;

use super::{
    cgroup::Cgroups,
    process::ProcessInfo,
    traits::{Accounting, JobNaming, Requesting, TableReader},
};
use crate::{
    formats::{SourceContext, cells::Fault, json::Record},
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

pub(super) struct Htcondor;

/// The job that an ad describes. `attribute` looks one up, whatever its case.
fn job_in_ad(attribute: impl Fn(&str) -> Option<String>, owner: &str) -> Option<JobName> {
    let number = |name| attribute(name)?.parse::<u64>().ok();
    let id = format!("{}.{}", number("ClusterId")?, number("ProcId")?);
    let program = || attribute("Cmd")?.rsplit('/').next().map(String::from);
    let job = Htcondor.job_named(
        &id,
        owner,
        &attribute("JobBatchName")
            .or_else(program)
            .unwrap_or_default(),
    );
    Some(CONVENTIONS.label(job, attribute))
}

impl JobNaming for Htcondor {
    fn job_of_process(
        &self,
        process: &ProcessInfo,
        cgroups: &Cgroups,
        node: &str,
    ) -> Option<JobName> {
        let (slot, owner) = (cgroups.find(process::slot)?, process.owner());
        Some(
            process::job(process, &owner)
                .unwrap_or_else(|| JobName::new(HTCONDOR, &format!("{node}/{slot}"), &owner)),
        )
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

impl Accounting for Htcondor {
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
        record: &Record,
        context: SourceContext,
    ) -> Option<Result<Vec<Run>, Fault>> {
        history::is_ad(record).then(|| history::attempts(record, context))
    }
}

impl Requesting for Htcondor {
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
