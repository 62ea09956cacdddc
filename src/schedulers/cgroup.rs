//! Splits a process's cgroup paths, and finds a container in them. It must not know any scheduler's paths, which
//! are in that scheduler's folder.

/// A process's cgroup paths, each split into its parts.
pub(crate) struct Cgroups<'a>(Vec<Vec<&'a str>>);

impl<'a> Cgroups<'a> {
    /// `text` is that of /proc/PID/cgroup, v1 or v2. Each line is `ID:CONTROLLERS:PATH`.
    pub fn new(text: &'a str) -> Self {
        let paths = text.lines().filter_map(|line| line.splitn(3, ':').nth(2));
        Self(paths.map(|path| path.split('/').collect()).collect())
    }

    /// Returns the first id that `read` finds. Paths are matched by their parts, since a cgroup namespace cuts off their
    /// beginning.
    pub fn find(&self, read: fn(&[&str]) -> Option<String>) -> Option<String> {
        self.0.iter().find_map(|parts| read(parts))
    }
}

/// The short id of a Docker or Podman container.
pub(crate) fn container_id(parts: &[&str]) -> Option<String> {
    let mut ids = parts
        .iter()
        .filter_map(|part| part.trim_end_matches(".scope").rsplit('-').next());
    ids.find(|id| id.len() == 64 && id.bytes().all(|b| b.is_ascii_hexdigit()))
        .map(|id| id[..12].into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedulers::{
        htcondor::process::slot, kubernetes::process::pod_uid, slurm::process::job_id,
    };

    #[test]
    fn each_systems_id_is_found_in_its_own_paths_only() {
        let uid = "0f3c1a52-7b1e-4c0a-9d55-1c2e3f4a5b6c";
        let id = "ab".repeat(32);
        let systemd_pod = format!(
            "/../../kubepods-burstable-pod{}.slice/cri-containerd-{id}.scope",
            uid.replace('-', "_")
        );
        let finds = |read, path: &str, expected: &str| {
            assert_eq!(
                Cgroups::new(&format!("3:cpu:/\n0::{path}\n"))
                    .find(read)
                    .unwrap_or_default(),
                expected,
                "{path}"
            );
        };
        finds(job_id, "/slurm_n1/uid_1000/job_42/step_0/task_0", "42");
        finds(
            job_id,
            "/system.slice/n1_slurmstepd.scope/job_42/step_batch/user/task_0",
            "42",
        );
        finds(
            job_id,
            "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user",
            "sEKNKTV3WPV500",
        );
        finds(
            job_id,
            &format!("{systemd_pod}/system.slice/slurmstepd.scope/job_7/step_0"),
            "7",
        );
        finds(job_id, "/user.slice/user-1000.slice/job_9.scope", "");
        finds(
            slot,
            "/system.slice/htcondor/_var_lib_condor_execute_slot1_1@h.slice/x.scope",
            "slot1_1",
        );
        finds(
            slot,
            "/htcondor/condor_var_lib_condor_execute_slot1_3@h",
            "slot1_3",
        );
        finds(pod_uid, &format!("/kubepods/besteffort/pod{uid}/{id}"), uid);
        finds(pod_uid, &systemd_pod, uid);
        finds(
            pod_uid,
            &format!("/machine.slice/libpod-{id}.scope/container"),
            "",
        );
        finds(
            container_id,
            &format!("/system.slice/docker-{id}.scope"),
            "abababababab",
        );
        finds(
            container_id,
            &format!("/machine.slice/libpod-{id}.scope/container"),
            "abababababab",
        );
    }
}
