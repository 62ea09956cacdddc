//! What each part of migtune asks of a scheduler. A scheduler's folder implements the traits that apply to it.

use super::{cgroup::Cgroups, process::ProcessInfo};
use crate::{
    error::Result,
    formats::{SourceContext, cells::Fault, conventions::SiteNames, json::Record, table::Source},
    hardware::Profile,
    model::{
        Run, Site,
        plan::Plan,
        policy::{Installation, Policy, PolicyEntry},
        request::{Ask, Request},
        site::{Listing, Node, Route, Spelling},
        workload::{JobFacts, JobName},
    },
    prometheus::Series,
    schedulers::conventions::Conventions,
};

/// Reads a table of accounting records.
pub(crate) type TableReader = fn(Source, SourceContext) -> Result<Vec<Run>>;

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
    pub learn: fn(&mut JobFacts, &Series, SourceContext),
}

/// Tells which job holds a device, and what that job is called. The exporter and the recorder ask.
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

    /// What a job's id and its name say of it. The name may have lost its generated parts already.
    fn job_named(&self, id: &str, owner: &str, name: &str) -> JobName;

    /// How the tools that submit its jobs name them.
    fn conventions(&self) -> &'static Conventions;
}

/// Reads a scheduler's own records of its jobs.
pub(crate) trait Accounting {
    /// The `counter_source` of the readings in its records.
    fn sources(&self) -> &'static [&'static str];

    /// What reads a table with these columns, if that is a table of its records.
    fn table_reader(&self, columns: &[String]) -> Option<TableReader>;

    /// What is wrong with a text that has no known header, if the text looks like its records.
    fn explain_headless_table(&self, text: &str) -> Option<String>;

    /// The runs in a JSON record, if that is one of its records.
    fn runs_in_json(
        &self,
        record: &Record,
        context: SourceContext,
    ) -> Option<Result<Vec<Run>, Fault>>;
}

/// Says how a job asks for a profile.
pub(crate) trait Requesting {
    /// The line to paste.
    fn request(&self, ask: &Ask) -> Request;

    /// All that a job must say to get an offer, and whether it may.
    fn route(&self, ask: &Ask) -> Route;

    /// What limits how long a job may run.
    fn time_limit_setting(&self) -> &'static str;
}

/// Knows the nodes that a scheduler lists, as they are and as a plan would cut them.
pub(crate) trait ListedNodes {
    /// Sets what follows for a node from the rest of the listing.
    fn judge_node(&self, node: &mut Node, listing: &Listing, spelling: &Spelling);

    /// Nodes for which this is the same are reached by the same jobs.
    fn reached_by(&self, node: &Node, listing: &Listing, spelling: &Spelling) -> Vec<String>;

    /// Says how to ask for the devices that a node would have after a recut.
    fn spell_devices(&self, cut: &mut Node, today: &Node, site: &Site);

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
    fn space_of(&self, entry: &PolicyEntry) -> Result<usize, &'static str>;

    fn write(&self, policy: &Policy, site: &Site, installation: &Installation) -> String;
}
