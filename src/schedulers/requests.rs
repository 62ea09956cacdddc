//! The lines with which a job asks its scheduler for a profile.

use serde::Serialize;

use crate::hardware::{FULL, Gpu, Profile, ProfileName};

/// HTCondor's ads show a little less than an instance's usable memory, and sizes move between drivers.
const ADVERTISED_MEMORY_SLACK: f64 = 0.1;

/// What to paste, for one tool.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Request {
    pub tool: &'static str,
    pub text: String,
    pub note: &'static str,
}

/// The GRES type for a profile. Slurm takes any part of the name that it detects.
pub(crate) fn slurm_type(model: &str, profile: &str) -> String {
    let family =
        model.split(|c: char| !c.is_ascii_alphanumeric()).find(|word| word.contains(|c: char| c.is_ascii_digit()));
    if profile == FULL { family.unwrap_or("nvidia").to_ascii_lowercase() } else { profile.into() }
}

impl Profile {
    /// The resource that the device plugin advertises under its `mixed` strategy.
    pub fn kubernetes_resource(&self) -> String {
        if self.is_full() { "nvidia.com/gpu".into() } else { format!("nvidia.com/mig-{}", self.name.replace('+', ".")) }
    }
}

impl Gpu {
    /// The request for `count` instances under `scheduler`, or under all three if it is not one of them.
    pub fn requests(&self, profile: &Profile, count: u32, scheduler: Option<&str>) -> Vec<Request> {
        let kind = slurm_type(&self.name, &profile.name);
        let mut condor = format!("request_GPUs = {count}");
        if let Some(mib) = profile.memory_mib.map(f64::from) {
            let [least, most] = [-1.0, 1.0].map(|side| (mib * (1.0 + side * ADVERTISED_MEMORY_SLACK)).round());
            condor += &format!("\nrequire_gpus = GlobalMemoryMb >= {least} && GlobalMemoryMb <= {most}");
            let rivals =
                self.profiles.iter().filter(|p| p.memory_slices == profile.memory_slices && p.share < profile.share);
            if let (Some(sms), 1..) = (profile.sm_count, rivals.count()) {
                condor += &format!(" && ComputeUnits >= {sms}");
            }
        }
        let mut all = vec![
            Request {
                tool: "kubernetes",
                text: format!("resources: {{limits: {{{}: {count}}}}}", profile.kubernetes_resource()),
                note: "with the mixed MIG strategy",
            },
            Request {
                tool: "slurm",
                text: format!("#SBATCH --gres=gpu:{kind}:{count}"),
                note: "`sinfo -o %G` shows how your site spells the type",
            },
            Request {
                tool: "htcondor",
                text: condor,
                note: "`condor_gpu_discovery -extra` shows what your slices advertise",
            },
        ];
        let named = |request: &Request| scheduler.is_some_and(|name| name.eq_ignore_ascii_case(request.tool));
        if all.iter().any(named) {
            all.retain(named);
        }
        all
    }

    /// Other ways to ask for one instance.
    pub fn other_requests(&self, profile: &Profile) -> Vec<Request> {
        let (device, class) = if profile.is_full() { ("GPU", "gpu.nvidia.com") } else { ("MIG", "mig.nvidia.com") };
        let docker = format!("docker run --gpus '\"device={device}-<uuid>\"' IMAGE");
        let selector = format!(
            "\n          selectors:\n          - cel: {{expression: \"device.attributes['gpu.nvidia.com'].profile == '{}'\"}}",
            profile.name
        );
        let claim = format!(
            "apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {{name: gpu-{}}}\nspec:\n  spec:\n    devices:\n      requests:\n      - name: gpu\n        exactly:\n          deviceClassName: {class}{}",
            profile.name.replace(['+', '.'], "-"),
            if profile.is_full() { "" } else { &selector }
        );
        let mut requests = vec![
            Request { tool: "dra", text: claim, note: "name it in the pod's resourceClaims" },
            Request { tool: "docker", text: docker, note: "`nvidia-smi -L` lists the UUIDs" },
        ];
        if let Some(name) = ProfileName::parse(&profile.name).filter(|_| !self.vgpu_boards.is_empty()) {
            let suffix = name.suffix.replace("-me", "nome").replace(['+', '.'], "").to_uppercase();
            let types =
                self.vgpu_boards.iter().map(|board| format!("{board}-{}-{}C{suffix}", name.slices, name.gigabytes));
            requests.push(Request {
                tool: "vgpu",
                text: types.collect::<Vec<_>>().join(" or "),
                note: "MIG-backed; the board decides the prefix",
            });
        }
        requests
    }

    /// What lets `copies` processes share one instance.
    pub fn sharing_requests(
        &self,
        profile: &Profile,
        by_mps: bool,
        copies: u32,
        memory_limit_mib: Option<f64>,
    ) -> Vec<Request> {
        let mut requests = Vec::new();
        if by_mps {
            // Without the limit, one client that overallocates can kill the rest.
            let limit = memory_limit_mib.map_or_else(|| "<size>".into(), |mib| format!("{mib}M"));
            let text = format!("export CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0={limit}");
            requests.push(Request {
                tool: "mps",
                text,
                note: "for each client, once `nvidia-cuda-mps-control -d` runs",
            });
        }
        // The device plugin's MPS takes whole GPUs only.
        if !by_mps || profile.is_full() {
            let (way, name) = (if by_mps { "mps" } else { "timeSlicing" }, profile.kubernetes_resource());
            let text =
                format!("version: v1\nsharing:\n  {way}:\n    resources: [{{name: {name}, replicas: {copies}}}]");
            requests.push(Request { tool: "device-plugin", text, note: "it applies to the whole node" });
        }
        requests
    }
}

#[cfg(test)]
mod tests {
    use crate::hardware::Catalog;

    #[test]
    fn htcondor_tells_apart_profiles_with_equal_memory() {
        let catalog = Catalog::embedded();
        let gpu = catalog.get("A100-40GB").unwrap();
        let text = |name| gpu.requests(gpu.profile(name).unwrap(), 1, Some("htcondor")).remove(0).text;
        assert!(text("4g.20gb").ends_with("ComputeUnits >= 56"));
        assert!(text("3g.20gb").ends_with("GlobalMemoryMb >= 17971 && GlobalMemoryMb <= 21965"));
    }
}
