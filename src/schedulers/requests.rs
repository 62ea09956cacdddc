//! The lines with which a job asks for a profile.

use itertools::Itertools;

use super::{Scheduler, kubernetes};
use crate::{
    hardware::{Gpu, Profile, ProfileName},
    model::{
        Sharing,
        request::{Ask, Request},
        site::ResourceKind,
    },
};

/// How a workload's jobs ask for their devices.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RequestStyle {
    pub scheduler: Option<Scheduler>,
    pub count: u32,
    /// Whether they must name their GPU model too, because the fleet has others.
    pub names_model: bool,
}

impl RequestStyle {
    /// The request under its scheduler or the site's, or under each of them if neither is known.
    pub fn requests(self, ask: &Ask) -> Vec<Request> {
        let known = self
            .scheduler
            .or(ask.offer.and_then(|offer| offer.resource_kind.scheduler()));
        let asked = Scheduler::ALL
            .into_iter()
            .filter(|each| known.is_none_or(|known| known == *each));
        asked
            .sorted()
            .map(|scheduler| scheduler.requesting().request(ask))
            .collect()
    }
}

/// Other ways to ask for one instance.
pub(crate) fn for_other_tools(ask: &Ask) -> Vec<Request> {
    let is_claimed = ask
        .offer
        .is_some_and(|offer| offer.resource_kind == ResourceKind::Claim);
    let claim = (!is_claimed).then(|| kubernetes::requests::claim(ask, None));
    claim
        .into_iter()
        .chain([docker(ask.profile)])
        .chain(vgpu(ask.gpu, ask.profile))
        .collect()
}

fn docker(profile: &Profile) -> Request {
    let device = if profile.is_full() { "GPU" } else { "MIG" };
    Request::new(
        "docker",
        format!("docker run --gpus '\"device={device}-<uuid>\"' IMAGE"),
        "`nvidia-smi -L` lists the UUIDs",
    )
}

fn vgpu(gpu: &Gpu, profile: &Profile) -> Option<Request> {
    if gpu.vgpu_boards.is_empty() {
        return None;
    }
    let name = ProfileName::parse(&profile.name)?;
    let suffix = name
        .suffix
        .replace("-me", "nome")
        .replace(['+', '.'], "")
        .to_uppercase();
    let mut types = gpu
        .vgpu_boards
        .iter()
        .map(|board| format!("{board}-{}-{}C{suffix}", name.slices, name.gigabytes));
    Some(Request::new(
        "vgpu",
        types.join(" or "),
        "MIG-backed; the board decides the prefix",
    ))
}

/// Without the limit, one client that overallocates can kill the rest.
fn mps_limit(memory_limit_mib: Option<f64>) -> Request {
    let limit = memory_limit_mib.map_or_else(|| "<size>".into(), |mib| format!("{mib}M"));
    let text = format!("export CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0={limit}");
    Request::new(
        "mps",
        text,
        "for each client, once `nvidia-cuda-mps-control -d` runs",
    )
}

/// What lets `copies` processes share one instance. `may_have_mig` is about any GPU of the fleet.
pub(crate) fn for_sharing(
    profile: &str,
    sharing: Sharing,
    copies: u32,
    memory_limit_mib: Option<f64>,
    may_have_mig: bool,
) -> Vec<Request> {
    let limit = (sharing == Sharing::Mps).then(|| mps_limit(memory_limit_mib));
    limit
        .into_iter()
        .chain(kubernetes::requests::device_plugin(
            profile,
            sharing,
            copies,
            may_have_mig,
        ))
        .collect()
}
