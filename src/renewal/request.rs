//! The part of a job's request that a move changes, and the record of it in AdminComment. It runs no command.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::module::AllowedMove;
use crate::schedulers::slurm::{marks, sacct_row::seconds};

/// Each field that can ask for GPUs: its name in job_submit.lua, and in `scontrol update`.
pub(super) const TRES_FIELDS: [(&str, &str); 4] = [
    ("tres_per_node", "TresPerNode"),
    ("tres_per_job", "TresPerJob"),
    ("tres_per_task", "TresPerTask"),
    ("tres_per_socket", "TresPerSocket"),
];

/// Stands before the first request, in the words of `scontrol update`.
const WAS: &str = "migtune-was=";
/// Stands before `EPOCH:TYPE:PARTITION`, which say when the job was sent to a slice, and to which.
const SENT: &str = "migtune-sent=";
/// Left on a job that was given its first request back, and that may be sent to a slice again.
pub(super) const GAVE_BACK: &str = "migtune-gave-back";
/// Left on a job that could not start with its first request, as under a quota, and was sent to a slice again.
pub(super) const NEEDS_SLICE: &str = "migtune-needs-slice";

/// Where a job asks to run, and on what.
#[derive(Clone, Debug, Default)]
pub(super) struct GpuRequest {
    /// By the field's name in job_submit.lua. A field that is not set is left out.
    pub tres: BTreeMap<&'static str, String>,
    /// With commas.
    pub partitions: String,
    pub qos: String,
    pub features: String,
    /// As squeue prints it. No move changes it.
    pub time_limit: String,
}

/// The GPUs in one field of a request.
#[derive(PartialEq)]
pub(super) struct AskedGpus {
    pub field: &'static str,
    /// In lower case. Empty for any type.
    pub gres_type: String,
    pub count: u32,
}

/// Reads `gres/gpu:a100:1`, `gres:gpu` or `gres/gpu=2`. None for any other TRES.
fn asked_gpus(field: &'static str, item: &str) -> Option<AskedGpus> {
    let rest = item.strip_prefix("gres/").or(item.strip_prefix("gres:"))?;
    let (gres_type, count) = match rest.split([':', '=']).collect_vec()[..] {
        ["gpu"] => ("", 1),
        ["gpu", type_or_count] => match type_or_count.parse() {
            Ok(count) => ("", count),
            Err(_) => (type_or_count, 1),
        },
        ["gpu", gres_type, count] => (gres_type, count.parse().ok()?),
        _ => return None,
    };
    Some(AskedGpus {
        field,
        gres_type: gres_type.to_lowercase(),
        count,
    })
}

impl GpuRequest {
    /// The first item that asks for GPUs. None if there is none.
    pub fn gpus(&self) -> Option<AskedGpus> {
        self.tres
            .iter()
            .find_map(|(field, items)| items.split(',').find_map(|item| asked_gpus(field, item)))
    }

    /// False while Slurm has not settled the limit, as for a job that names several partitions and no time.
    pub fn has_time_limit(&self) -> bool {
        self.time_limit == "UNLIMITED" || seconds(&self.time_limit).is_ok()
    }

    /// Whether both ask for the same, however Slurm spells the GPUs and orders the partitions.
    pub fn is_like(&self, other: &Self) -> bool {
        self.changes_for(other).is_empty()
    }

    /// The arguments of `scontrol update` that turn this request into `wanted`.
    pub fn changes_for(&self, wanted: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        if self.gpus() != wanted.gpus() {
            for (field, key) in TRES_FIELDS {
                if let Some(items) = wanted.tres.get(field)
                    && self.tres.get(field) != Some(items)
                {
                    changes.push(format!("{key}={items}"));
                }
            }
        }
        let sorted = |list: &str| list.split(',').sorted().join(",");
        let changes_partition = sorted(&self.partitions) != sorted(&wanted.partitions);
        if changes_partition {
            changes.push(format!("Partition={}", wanted.partitions));
        }
        // Otherwise Slurm gives a job that named no limit the default of its new partition.
        if wanted.has_time_limit() && (changes_partition || self.time_limit != wanted.time_limit) {
            changes.push(format!("TimeLimit={}", wanted.time_limit));
        }
        if !self.qos.eq_ignore_ascii_case(&wanted.qos) {
            changes.push(format!("QOS={}", wanted.qos));
        }
        if self.features != wanted.features {
            changes.push(format!("Features={}", wanted.features));
        }
        changes
    }

    /// Sets a field by its name in job_submit.lua or in `scontrol update`. Does nothing for any other name.
    fn set(&mut self, name: &str, value: &str) {
        let is_named =
            |(field, key): &(&str, &str)| name == *field || name.eq_ignore_ascii_case(key);
        if let Some((field, _)) = TRES_FIELDS.into_iter().find(is_named) {
            self.tres.insert(field, value.into());
        }
        match name {
            "Partition" => self.partitions = value.into(),
            "QOS" => self.qos = value.into(),
            "Features" => self.features = value.into(),
            _ => {}
        }
    }

    pub fn after(&self, allowed: &AllowedMove) -> Self {
        let mut request = self.clone();
        let fields = [
            (allowed.field.as_str(), Some(&allowed.tres)),
            ("Partition", allowed.partition.as_ref()),
            ("QOS", allowed.qos.as_ref()),
            ("Features", allowed.features.as_ref()),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                request.set(name, value);
            }
        }
        request
    }
}

/// What a job's AdminComment records of a move to a slice.
pub(super) struct MoveRecord {
    pub first_request: GpuRequest,
    /// None for a mark from before this was recorded.
    pub sent: Option<Sending>,
}

/// When and where a job was sent.
pub(super) struct Sending {
    /// Epoch seconds.
    pub at: i64,
    gres_type: String,
    /// Empty if the job kept its partitions.
    partition: String,
}

impl Sending {
    fn parse(text: &str) -> Option<Self> {
        let (at, gres_type, partition) = text.splitn(3, ':').collect_tuple()?;
        Some(Self {
            at: at.parse().ok()?,
            gres_type: gres_type.to_lowercase(),
            partition: partition.into(),
        })
    }
}

impl MoveRecord {
    /// `current` is the job's request now. None if the job has not been moved.
    pub fn of(admin_comment: &str, current: &GpuRequest) -> Option<Self> {
        let after = |prefix| {
            admin_comment
                .split(' ')
                .find_map(|word| word.strip_prefix(prefix))
        };
        let mut first_request = current.clone();
        for (name, value) in after(WAS)?
            .split(';')
            .filter_map(|pair| pair.split_once('='))
        {
            first_request.set(name, value);
        }
        Some(Self {
            first_request,
            sent: after(SENT).and_then(Sending::parse),
        })
    }

    /// Whether somebody else has since asked for GPUs or a partition that are neither the first ones nor the slice's.
    pub fn is_overruled_by(&self, current: &GpuRequest) -> bool {
        let Some(gpus) = current.gpus() else {
            return true;
        };
        let Some(sent) = &self.sent else {
            return gpus.count != 1;
        };
        let is_the_slice = gpus.gres_type == sent.gres_type && gpus.count == 1;
        let has_our_gpus = is_the_slice || Some(gpus) == self.first_request.gpus();
        let is_ours = |name: &str| {
            name == sent.partition
                || self
                    .first_request
                    .partitions
                    .split(',')
                    .any(|first| first == name)
        };
        !has_our_gpus || !current.partitions.split(',').all(is_ours)
    }
}

/// Returns an AdminComment without the policy's mark. The record of the first request stays.
pub(super) fn without_mark(admin_comment: &str) -> String {
    let words = admin_comment.split(' ');
    words.filter(|word| marks::mark(word).is_none()).join(" ")
}

/// Returns an AdminComment without anything about a move.
pub(super) fn without_move(admin_comment: &str) -> String {
    let is_of_record = |word: &&str| {
        [WAS, SENT, GAVE_BACK, NEEDS_SLICE]
            .iter()
            .any(|start| word.starts_with(start))
    };
    let unmarked = without_mark(admin_comment);
    unmarked
        .split(' ')
        .filter(|word| !is_of_record(word))
        .join(" ")
}
