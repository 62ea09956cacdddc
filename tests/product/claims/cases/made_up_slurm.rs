//! Writes what sacct and scontrol would print about made-up jobs and nodes.

use super::{DAY, HOUR, now};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub user: &'a str,
    pub name: &'a str,
    pub started_s_ago: i64,
    pub waited_s: i64,
    pub length_s: i64,
    pub time_limit: &'a str,
    pub node: Node,
    /// None for a request of plain `gpu:1`.
    pub gres_type: Option<&'a str>,
    /// The peak memory and the utilisation in percent. None where Slurm gathered neither.
    pub readings: Option<(&'a str, u32)>,
    pub admin_comment: &'a str,
}

/// Yesterday's two hours on a whole GPU, of which it used little.
pub const LIGHT_JOB: Job = Job {
    user: "ann",
    name: "sweep",
    started_s_ago: DAY,
    waited_s: 0,
    length_s: 2 * HOUR,
    time_limit: "08:00:00",
    node: WHOLE_NODE,
    gres_type: Some("a100"),
    readings: Some(("5G", 6)),
    admin_comment: "",
};

impl Job<'_> {
    /// The same job once a day, on each of the last few days.
    pub fn daily(self, days: i64) -> Vec<Self> {
        (1..=days)
            .map(|day| Job {
                started_s_ago: day * DAY,
                ..self
            })
            .collect()
    }

    fn rows(self, id: usize, now: i64) -> String {
        let Job {
            user,
            name,
            length_s,
            time_limit,
            admin_comment,
            ..
        } = self;
        let Node {
            name: node,
            partition,
            ..
        } = self.node;
        let start = now - self.started_s_ago;
        let submit = start - self.waited_s;
        let tres = match self.gres_type {
            Some(gres_type) => format!("cpu=4,gres/gpu:{gres_type}=1,gres/gpu=1,mem=16G,node=1"),
            None => "cpu=4,gres/gpu=1,mem=16G,node=1".to_string(),
        };
        let mut rows = format!(
            "{id}|{user}|COMPLETED|{submit}|{start}|{length_s}|{time_limit}|{node}|{tres}|||lab|{partition}|normal|{admin_comment}|{name}\n"
        );
        if let Some((memory, busy)) = self.readings {
            let used = format!("gres/gpumem={memory},gres/gpuutil={busy}");
            rows += &format!(
                "{id}.batch||COMPLETED|{start}|{start}|{length_s}||{node}|{tres}|{used}|{used}|lab||||batch\n"
            );
        }
        rows
    }
}

/// The jobs get ids from 1.
pub fn sacct(jobs: &[Job]) -> String {
    sacct_from_id(1, jobs)
}

pub fn sacct_from_id(first_id: usize, jobs: &[Job]) -> String {
    let now = now();
    let mut text = String::from(
        "JobIDRaw|User|State|Submit|Start|ElapsedRaw|Timelimit|NodeList|AllocTRES|TRESUsageInMax|TRESUsageInTot|\
         Account|Partition|QOS|AdminComment|JobName\n",
    );
    for (id, job) in (first_id..).zip(jobs) {
        text += &job.rows(id, now);
    }
    text
}

/// A node that is alone in its partition.
#[derive(Clone, Copy)]
pub struct Node {
    pub name: &'static str,
    pub gres: &'static str,
    pub features: &'static str,
    pub state: &'static str,
    pub partition: &'static str,
}

pub const WHOLE_NODE: Node = Node {
    name: "gpu01",
    gres: "gpu:a100:4",
    features: "a100-80gb",
    state: "IDLE",
    partition: "gpu",
};

pub const CUT_NODE: Node = Node {
    name: "mig01",
    gres: "gpu:nvidia_a100_1g.10gb:7,gpu:nvidia_a100_3g.40gb:2",
    partition: "mig",
    ..WHOLE_NODE
};

/// `scontrol show nodes` and `scontrol show partitions`. The partition `gpu` is the default.
pub fn scontrol(nodes: &[Node]) -> String {
    let mut text = String::new();
    for Node {
        name,
        gres,
        features,
        state,
        partition,
    } in nodes
    {
        let is_default = if *partition == "gpu" { "YES" } else { "NO" };
        text += &format!(
            "NodeName={name} CPUAlloc=0 CPUTot=64 AvailableFeatures={features} ActiveFeatures={features} Gres={gres} \
             RealMemory=512000 State={state} Partitions={partition}\n\
             PartitionName={partition} AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL AllocNodes=ALL QoS=N/A \
             Default={is_default} MaxTime=3-00:00:00 Nodes={name} PriorityTier=1 PreemptMode=OFF State=UP TotalNodes=1\n"
        );
    }
    text
}
