//! What migtune asks of a scheduler. Each scheduler's folder implements it.

use super::{cgroup::Cgroups, process::ProcessInfo};
use crate::{
    error::Result,
    formats::{Context, cells::Fault, conventions::SiteNames, json::Record, table::Source},
    hardware::Profile,
    model::{
        Run, Site,
        plan::Plan,
        policy::{Entry, Installation, Policy},
        request::{Ask, Request},
        site::{Listing, Node, Route, Spelling},
        workload::{JobFacts, JobName},
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

/// Reads a table of accounting records.
pub(crate) type TableReader = fn(Source, Context) -> Result<Vec<Run>>;

pub(crate) type NeverStartedReader = fn(&Series, Context) -> Option<Run>;

/// One of `plan`'s outputs.
#[derive(Clone, Copy)]
pub(crate) struct LayoutFormat {
    pub name: &'static str,
    pub write: fn(&Plan) -> Result<String>,
}

/// A metric in Prometheus that says more of a scheduler's jobs. A series is about a job if one of its `owner_labels`
/// has the job's owner, and one of its `labels` has the job's `subject`. With no `owner_labels`, the subject is enough.
pub(crate) struct Lookup {
    pub metric: &'static str,
    pub owner_labels: &'static [&'static str],
    pub labels: &'static [&'static str],
    pub subject: fn(&JobFacts) -> Option<&str>,
    pub learn: fn(&mut JobFacts, &Series, Context),
}

/// Only the first five are required.
pub(crate) trait Adapter {
    /// As the `scheduler` column has it.
    fn name(&self) -> &'static str;

    /// The job that a process belongs to, if this scheduler started it.
    fn job_of_process(
        &self,
        process: &ProcessInfo,
        cgroups: &Cgroups,
        node: &str,
    ) -> Option<JobName>;

    /// The line with which a job asks for a profile.
    fn request(&self, ask: &Ask) -> Request;

    /// How the tools that submit its jobs name them.
    fn conventions(&self) -> &'static Conventions;

    /// What limits how long a job may run.
    fn time_limit_setting(&self) -> &'static str;

    /// The job that the labels of another exporter's series name.
    fn job_in_labels(&self, _series: &Series) -> Option<JobName> {
        None
    }

    /// What a job's id and its name say of it. The name may have lost its generated parts already.
    fn job_named(&self, id: &str, owner: &str, name: &str) -> JobName {
        self.conventions()
            .name(JobName::new(self.name(), id, owner), name)
    }

    /// The id of a job whose presence would show that this one is a further replica of it.
    fn first_replica(&self, _job: &JobName) -> Option<String> {
        None
    }

    /// Whether a job never gets the id of an earlier one, so that runs with one id are its attempts.
    fn has_unique_ids(&self) -> bool {
        true
    }

    /// Whether pods that follow one another under this parent are attempts at one job.
    fn retries(&self, _parent_id: &str) -> bool {
        false
    }

    /// They are asked in order, so a later one can build on what an earlier one found.
    fn lookups(&self) -> &'static [Lookup] {
        &[]
    }

    /// The `counter_source` of the readings in its accounting records.
    fn accounting_sources(&self) -> &'static [&'static str] {
        &[]
    }

    /// What reads a table with these columns, if that is a table of its accounting records.
    fn table_reader(&self, _columns: &[String]) -> Option<TableReader> {
        None
    }

    /// What is wrong with a text that has no known header, if it looks like its accounting records.
    fn explain_headless_table(&self, _text: &str) -> Option<String> {
        None
    }

    /// The runs in a JSON record, if that is one of its accounting records.
    fn runs_in_json(&self, _record: &Record, _context: Context) -> Option<Result<Vec<Run>, Fault>> {
        None
    }

    /// What tells it, and the tools around it, of a new layout.
    fn layout_formats(&self) -> &'static [LayoutFormat] {
        &[]
    }

    /// Whether a policy would find a job of this workload under its name. `job_id` is that of its latest run.
    fn is_named_at_submission(
        &self,
        _workload: &str,
        _job_id: Option<&str>,
        _names: &SiteNames,
    ) -> bool {
        false
    }

    /// All that a job must say to get an offer, and whether it may.
    fn route(&self, _ask: &Ask) -> Route {
        Route::default()
    }

    /// Sets what follows for a listed node from the rest of the listing.
    fn judge_node(&self, _node: &mut Node, _listing: &Listing, _spelling: &Spelling) {}

    /// Nodes for which this is the same are reached by the same jobs.
    fn reached_by(&self, _node: &Node, _listing: &Listing, _spelling: &Spelling) -> Vec<String> {
        Vec::new()
    }

    /// Says how to ask for the devices that a node would have after a recut.
    fn spell_devices(&self, _cut: &mut Node, _today: &Node, _site: &Site) {}

    fn can_offer(&self, _node: &Node, _profile: &Profile) -> bool {
        true
    }

    /// Adds an entry to the `used` part of a policy, or says why a policy cannot hold it.
    fn make_space_in_policy(&self, _entry: &Entry, _used: &mut usize) -> Result<(), &'static str> {
        Ok(())
    }

    /// What it evaluates at each submission.
    fn policy(
        &self,
        _policy: &Policy,
        _site: &Site,
        _installation: &Installation,
    ) -> Option<String> {
        None
    }

    /// An instant query for the jobs that a policy marked and that could not start in the last `seconds`, and their reader.
    fn never_started(&self, _seconds: u64) -> Option<(String, NeverStartedReader)> {
        None
    }
}
