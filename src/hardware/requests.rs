//! The lines with which a job asks its scheduler for a profile.

use serde::Serialize;

use super::{Gpu, Profile};

/// HTCondor's ads show a little less than an instance's usable memory, and sizes move between drivers.
const ADVERTISED_MEMORY_SLACK: f64 = 0.1;

/// What to paste, for one scheduler.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Request {
    pub scheduler: &'static str,
    pub text: String,
    pub note: &'static str,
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
        let kind = if profile.is_full() { String::new() } else { format!("{}:", profile.name) };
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
                scheduler: "kubernetes",
                text: format!("resources: {{limits: {{{}: {count}}}}}", profile.kubernetes_resource()),
                note: "with the mixed MIG strategy",
            },
            Request {
                scheduler: "slurm",
                text: format!("#SBATCH --gres=gpu:{kind}{count}"),
                note: "`sinfo -o %G` shows how your site spells the type",
            },
            Request {
                scheduler: "htcondor",
                text: condor,
                note: "`condor_gpu_discovery -extra` shows what your slices advertise",
            },
        ];
        let named = |request: &Request| scheduler.is_some_and(|name| name.eq_ignore_ascii_case(request.scheduler));
        if all.iter().any(named) {
            all.retain(named);
        }
        all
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
