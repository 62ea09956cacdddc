//! GPU models, their MIG profiles and placements, and the names that other tools give them. Nothing here knows of runs,
//! sites or real devices.

mod catalog;
mod gpu;
pub(crate) mod ids;
mod model_names;
mod power_range;
mod profile;
mod profile_names;

pub(crate) use catalog::{Catalog, ProfileOfModel, UnresolvedName, VgpuBacking};
pub(crate) use gpu::Gpu;
pub(crate) use ids::{PerProfile, PerSize, ProfileId, ProfileSet, Size};
pub(crate) use model_names::ModelClues;
pub(crate) use profile::{Profile, ProfileResources};
pub(crate) use profile_names::ProfileName;

/// The profile of a GPU with MIG off.
pub(crate) const FULL: &str = "full";
/// The profile of a run that held instances of different profiles.
pub(crate) const MIXED: &str = "mixed";
/// The profile of a run that had a part of a GPU that was not cut: Slurm's shards, or its MPS percentages.
pub(crate) const SHARD: &str = "shard";
/// The profile of a MIG instance whose source did not say which it was.
pub(crate) const UNKNOWN: &str = "unknown";

/// Tools round a size in gigabytes differently, by up to this part. The widest gap reported is `1g.11gb` for `1g.12gb`.
const ROUNDING: f64 = 0.09;
