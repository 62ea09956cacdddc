//! Slurm: its jobs, its accounting records, its listing of nodes and partitions, and what is written for it.
//!
//! This file only connects those to the traits. Nothing in the folder knows another scheduler, or runs a Slurm command.

mod devices;
pub(crate) mod gres;
mod jobstats;
pub(crate) mod listing;
pub(crate) mod listing_json;
pub(crate) mod mapping;
pub(crate) mod marks;
pub(crate) mod partition_rules;
mod partitions;
pub(crate) mod policy;
pub(crate) mod process;
mod route;
pub(crate) mod sacct;
mod sacct_json;
pub(crate) mod sacct_row;
mod sacct_steps;
mod squeue;
pub(crate) mod states;
mod types;
pub(crate) mod untyped;

use std::sync::LazyLock;

use super::{
    cgroup::Cgroups,
    process::ProcessInfo,
    traits::{
        AccountingReader, JobNaming, LayoutFormat, ListedNodes, PolicyLanguage, RequestWriter,
        TableReader,
    },
};
use crate::{
    formats::{SourceContext, cells::ColumnFault, conventions::SiteNames, json::JsonObject},
    hardware::Profile,
    model::{
        Reason, Run, Site,
        policy::{Policy, PolicyEntry, PolicyInstallation},
        request::{Ask, Request},
        site::{Node, Route, SiteListing, SiteSpelling},
        workload::JobName,
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

pub(super) const SLURM: &str = "slurm";

pub(super) const LAYOUT_FORMATS: &[LayoutFormat] = &[LayoutFormat {
    name: SLURM,
    write: gres::write,
}];

static CONVENTIONS: LazyLock<Conventions> =
    LazyLock::new(|| Conventions::parse(include_str!("conventions.toml")));

/// Slurm's implementation of the traits.
pub(super) struct Slurm;

/// A job of which only the id is known, as jobstats gives it.
pub(crate) fn job_by_id(id: &str) -> JobName {
    JobName::new(SLURM, id, SLURM)
}

/// Whether a run's record may have lost the policy's mark, since jobstats writes over a job's AdminComment.
pub(crate) fn may_have_lost_its_mark(run: &Run) -> bool {
    !run.is_marked() && run.counter_source.as_deref() == Some(jobstats::SOURCE)
}

impl JobNaming for Slurm {
    fn job_of_process(&self, process: &ProcessInfo, cgroups: &Cgroups, _: &str) -> Option<JobName> {
        let id = cgroups.find(process::job_id)?;
        Some(process::job(process, &id, &process.owner()))
    }

    fn job_in_labels(&self, series: &Series) -> Option<JobName> {
        let id = series
            .label(&["hpc_job", "jobid"])
            .filter(|id| *id != "0")?;
        let owner = series.label(&["userid"]).unwrap_or(SLURM);
        Some(JobName::new(SLURM, id, owner).in_team(series.label(&["account"])))
    }

    fn job_named(&self, id: &str, owner: &str, name: &str) -> JobName {
        CONVENTIONS.name(JobName::new(SLURM, id, owner), name)
    }

    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }
}

impl AccountingReader for Slurm {
    fn sources(&self) -> &'static [&'static str] {
        &[sacct::SOURCE, jobstats::SOURCE]
    }

    fn table_reader(&self, columns: &[String]) -> Option<TableReader> {
        if squeue::is_header(columns) {
            Some(squeue::read)
        } else if sacct::is_header(columns) {
            Some(sacct::read)
        } else {
            None
        }
    }

    fn explain_headless_table(&self, text: &str) -> Option<String> {
        sacct::explain_headless_table(text)
    }

    fn runs_in_json(
        &self,
        record: &JsonObject,
        context: SourceContext,
    ) -> Option<Result<Vec<Run>, ColumnFault>> {
        sacct_json::read(record, context)
    }
}

impl RequestWriter for Slurm {
    fn request(&self, ask: &Ask) -> Request {
        route::request(ask)
    }

    fn route(&self, ask: &Ask) -> Route {
        route::route(ask)
    }

    fn time_limit_setting(&self) -> &'static str {
        "--time"
    }
}

impl ListedNodes for Slurm {
    fn judge_node(&self, node: &mut Node, listing: &SiteListing, spelling: &SiteSpelling) {
        partitions::judge_node(node, listing, spelling);
    }

    fn reached_by(
        &self,
        node: &Node,
        listing: &SiteListing,
        spelling: &SiteSpelling,
    ) -> Vec<String> {
        partitions::reached_by(node, listing, spelling)
    }

    fn spell_devices(&self, cut: &mut Node, today: &Node, site: &Site) {
        types::spell_devices(cut, today, site);
        types::name_model_in_features(cut);
        untyped::move_if_cut(cut);
    }

    fn can_offer(&self, _: &Node, _: &Profile) -> bool {
        true
    }
}

impl PolicyLanguage for Slurm {
    fn is_named_at_submission(
        &self,
        workload: &str,
        job_id: Option<&str>,
        names: &SiteNames,
    ) -> bool {
        policy::is_named_at_submission(workload, job_id, names)
    }

    fn most_space(&self) -> usize {
        policy::MOST_ENTRIES
    }

    fn expected_space(&self, _: &str) -> usize {
        1
    }

    fn space_of(&self, _: &PolicyEntry) -> Result<usize, Reason> {
        Ok(1)
    }

    fn write(&self, policy: &Policy, site: &Site, _: &PolicyInstallation) -> String {
        policy::write(policy, site)
    }
}
