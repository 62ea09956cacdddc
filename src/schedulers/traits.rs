//! What each part of migtune asks of a scheduler. A scheduler's folder implements the traits that apply to it.
//!
//! No signature here names a type of one scheduler, so a caller need not know which scheduler it has.

use super::{cgroup::Cgroups, process::ProcessInfo};
use crate::{
    error::Result,
    formats::{
        SourceContext, cells::ColumnFault, conventions::SiteNames, json::JsonObject,
        table::PeekableInput,
    },
    hardware::Profile,
    model::{
        Reason, Run, Site,
        plan::Plan,
        policy::{Policy, PolicyEntry, PolicyInstallation},
        request::{Ask, Request},
        site::{Node, Route, SiteListing, SiteSpelling},
        workload::{JobFacts, JobName},
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

/// Reads a table of accounting records.
pub(crate) type TableReader = fn(PeekableInput, SourceContext) -> Result<Vec<Run>>;

/// One of `plan`'s outputs.
#[derive(Clone, Copy)]
pub(crate) struct LayoutFormat {
    pub name: &'static str,
    pub write: fn(&Plan) -> Result<String>,
}

/// A metric in Prometheus that says more of a scheduler's jobs. A series is about a job if one of its `owner_labels`
/// has the job's owner, and one of its `labels` has the job's `subject`. With no `owner_labels`, the subject is enough.
pub(crate) struct JobMetricLookup {
    pub metric: &'static str,
    pub owner_labels: &'static [&'static str],
    pub labels: &'static [&'static str],
    /// Returns the label value to look for, or None if this metric can say nothing of the job.
    pub subject: fn(&JobFacts) -> Option<&str>,
    /// Adds what a matching series says to the job's facts.
    pub learn: fn(&mut JobFacts, &Series, SourceContext),
}

/// Tells the exporter and the recorder which job holds a device, and what that job is called.
pub(crate) trait JobNaming {
    /// The job that a process belongs to, if this scheduler started it.
    fn job_of_process(
        &self,
        process: &ProcessInfo,
        cgroups: &Cgroups,
        node: &str,
    ) -> Option<JobName>;

    /// The job that the labels of another exporter's series name.
    fn job_in_labels(&self, series: &Series) -> Option<JobName>;

    /// Returns the workload and the kind that a job's id and name imply. `name` may already lack its generated parts.
    fn job_named(&self, id: &str, owner: &str, name: &str) -> JobName;

    /// How the tools that submit this scheduler's jobs name them.
    fn conventions(&self) -> &'static Conventions;
}

/// Reads a scheduler's own records of its jobs.
pub(crate) trait AccountingReader {
    /// The values of `counter_source` that readings from this scheduler's records have.
    fn sources(&self) -> &'static [&'static str];

    /// Returns the reader for a table with these columns. None if this scheduler prints no such table.
    fn table_reader(&self, columns: &[String]) -> Option<TableReader>;

    /// Says what is wrong with a text that has no known header. None unless the text looks like this scheduler's records.
    fn explain_headless_table(&self, text: &str) -> Option<String>;

    /// Returns the runs in a JSON record. None if the record is not this scheduler's.
    fn runs_in_json(
        &self,
        record: &JsonObject,
        context: SourceContext,
    ) -> Option<Result<Vec<Run>, ColumnFault>>;
}

/// Says how a job asks for a profile.
pub(crate) trait RequestWriter {
    /// The line to paste.
    fn request(&self, ask: &Ask) -> Request;

    /// Returns all that a job must say to get an offer, and whether the job is allowed there.
    fn route(&self, ask: &Ask) -> Route;

    /// The name of the option that limits how long a job may run.
    fn time_limit_setting(&self) -> &'static str;
}

/// Knows the nodes that a scheduler lists, as they are and as a plan would cut them.
pub(crate) trait ListedNodes {
    /// Marks a node as reserved or out of service, where the rest of the listing implies that.
    fn judge_node(&self, node: &mut Node, listing: &SiteListing, spelling: &SiteSpelling);

    /// Returns the partitions or labels that lead a job to a node. Nodes with equal lists are reached by the same jobs.
    fn reached_by(
        &self,
        node: &Node,
        listing: &SiteListing,
        spelling: &SiteSpelling,
    ) -> Vec<String>;

    /// Sets how a job would ask for each device of `cut`, which is the node `today` after a recut.
    fn spell_devices(&self, cut: &mut Node, today: &Node, site: &Site);

    /// Whether the node can be cut into instances of this profile.
    fn can_offer(&self, node: &Node, profile: &Profile) -> bool;
}

/// Writes the rules that a scheduler evaluates at each submission.
pub(crate) trait PolicyLanguage {
    /// Whether a policy would find a job of this workload under its name. `job_id` is that of its latest run.
    fn is_named_at_submission(
        &self,
        workload: &str,
        job_id: Option<&str>,
        names: &SiteNames,
    ) -> bool;

    /// The space that one policy has for entries, in a unit of the scheduler's choosing.
    fn most_space(&self) -> usize;

    /// The space to set aside for a workload whose entry has not been decided yet.
    fn expected_space(&self, workload: &str) -> usize;

    /// The space that an entry takes, or why no policy can hold it.
    fn space_of(&self, entry: &PolicyEntry) -> Result<usize, Reason>;

    fn write(&self, policy: &Policy, site: &Site, installation: &PolicyInstallation) -> String;
}
