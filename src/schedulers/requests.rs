//! The lines with which a job asks for a profile. The profile is already chosen: nothing here knows why.

use itertools::Itertools;

use super::{Scheduler, kubernetes, site::scheduler_of};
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
    /// Whether the jobs must name their GPU model too, because the fleet has others.
    pub names_model: bool,
}

impl RequestStyle {
    /// Returns the request for the workload's scheduler, or else for the offer's. If neither is known, there is one
    /// request for each scheduler.
    pub fn requests(self, ask: &Ask) -> Vec<Request> {
        let of_offer = ask
            .offer
            .and_then(|offer| scheduler_of(offer.resource_kind));
        let request = |scheduler: Scheduler| scheduler.requesting().request(ask);
        match self.scheduler.or(of_offer) {
            Some(scheduler) => vec![request(scheduler)],
            None => Scheduler::ALL.into_iter().sorted().map(request).collect(),
        }
    }
}

/// Other ways to ask for one instance: a DRA claim unless that is the main request, Docker, and a vGPU type.
pub(crate) fn for_other_tools(ask: &Ask) -> Vec<Request> {
    let is_claimed = ask
        .offer
        .is_some_and(|offer| offer.resource_kind == ResourceKind::Claim);
    let mut requests = Vec::new();
    if !is_claimed {
        requests.push(kubernetes::requests::claim(ask, None));
    }
    requests.push(docker(ask.profile));
    requests.extend(vgpu(ask.gpu, ask.profile));
    requests
}

fn docker(profile: &Profile) -> Request {
    let device = if profile.is_full() { "GPU" } else { "MIG" };
    Request::new(
        "docker",
        format!("docker run --gpus '\"device={device}-<uuid>\"' IMAGE"),
        "`nvidia-smi -L` lists the UUIDs",
    )
}

/// Names the vGPU types that a slice backs. None for a whole GPU, and for a model that has no vGPU boards.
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

/// Caps each MPS client's memory. Without the cap, one client that overallocates can kill the rest.
fn mps_limit(memory_limit_mib: Option<f64>) -> Request {
    let limit = memory_limit_mib.map_or_else(|| "<size>".into(), |mib| format!("{mib}M"));
    let text = format!("export CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0={limit}");
    Request::new(
        "mps",
        text,
        "for each client, once `nvidia-cuda-mps-control -d` runs",
    )
}

/// Returns the settings that let `copies` processes share one instance. `may_have_mig` is about any GPU of the fleet.
pub(crate) fn for_sharing(
    profile: &str,
    sharing: Sharing,
    copies: u32,
    memory_limit_mib: Option<f64>,
    may_have_mig: bool,
) -> Vec<Request> {
    let mut requests = Vec::new();
    if sharing == Sharing::Mps {
        requests.push(mps_limit(memory_limit_mib));
    }
    requests.extend(kubernetes::requests::device_plugin(
        profile,
        sharing,
        copies,
        may_have_mig,
    ));
    requests
}
