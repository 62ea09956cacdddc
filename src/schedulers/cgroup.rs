//! Tells from a process's cgroups what started it.

#[derive(Debug, PartialEq)]
pub(crate) enum Container {
    /// A job id or, from Slurm 26.05, an opaque id that begins with `s`.
    Slurm(String),
    /// The slot.
    Htcondor(String),
    /// The pod's UID.
    Pod(String),
    Docker(String),
}

/// `text` is that of /proc/PID/cgroup, v1 or v2. Paths are matched by their parts, since a cgroup namespace cuts off
/// their beginning. A batch job that runs in a pod or starts a container is still a batch job.
pub(crate) fn classify(text: &str) -> Option<Container> {
    let paths: Vec<Vec<&str>> =
        text.lines().filter_map(|line| Some(line.splitn(3, ':').nth(2)?.split('/').collect())).collect();
    [slurm, htcondor, pod, docker].into_iter().find_map(|read| paths.iter().find_map(|parts| read(parts)))
}

fn slurm(parts: &[&str]) -> Option<Container> {
    let below = &parts[parts.iter().position(|part| part.contains("slurm"))? + 1..];
    let numbered = |part: &&str| part.strip_prefix("job_").filter(|id| id.parse::<u64>().is_ok()).map(String::from);
    let opaque = |part: &&str| {
        let id = part.strip_prefix('s').filter(|id| id.len() == 13)?;
        id.bytes().all(|b| b.is_ascii_digit() || b.is_ascii_uppercase()).then(|| part.to_string())
    };
    below.iter().find_map(|part| numbered(part).or_else(|| opaque(part))).map(Container::Slurm)
}

fn htcondor(parts: &[&str]) -> Option<Container> {
    let slot =
        parts.iter().filter(|part| part.contains("condor")).find_map(|part| Some(&part[part.rfind("slot")?..]))?;
    Some(Container::Htcondor(slot.split('@').next()?.into()))
}

fn pod(parts: &[&str]) -> Option<Container> {
    let uids = parts
        .iter()
        .filter_map(|part| part.trim_end_matches(".slice").rsplit_once("pod").map(|(_, uid)| uid.replace('_', "-")));
    uids.into_iter()
        .find(|uid| uid.len() >= 32 && uid.len() <= 36 && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-'))
        .map(Container::Pod)
}

fn docker(parts: &[&str]) -> Option<Container> {
    let ids = parts.iter().filter_map(|part| part.trim_end_matches(".scope").rsplit('-').next());
    ids.into_iter()
        .find(|id| id.len() == 64 && id.bytes().all(|b| b.is_ascii_hexdigit()))
        .map(|id| Container::Docker(id[..12].into()))
}

#[cfg(test)]
mod tests {
    use super::{Container::*, *};

    #[test]
    fn each_systems_paths() {
        let (uid, id) = ("0f3c1a52-7b1e-4c0a-9d55-1c2e3f4a5b6c", "ab".repeat(32));
        let systemd_pod =
            format!("/../../kubepods-burstable-pod{}.slice/cri-containerd-{id}.scope", uid.replace('-', "_"));
        for (path, expected) in [
            ("/slurm_n1/uid_1000/job_42/step_0/task_0", Some(Slurm("42".into()))),
            ("/system.slice/n1_slurmstepd.scope/job_42/step_batch/user/task_0", Some(Slurm("42".into()))),
            ("/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user", Some(Slurm("sEKNKTV3WPV500".into()))),
            (
                "/system.slice/htcondor/_var_lib_condor_execute_slot1_1@h.slice/x.scope",
                Some(Htcondor("slot1_1".into())),
            ),
            ("/htcondor/condor_var_lib_condor_execute_slot1_3@h", Some(Htcondor("slot1_3".into()))),
            (&format!("/kubepods/besteffort/pod{uid}/{id}"), Some(Pod(uid.into()))),
            (&systemd_pod, Some(Pod(uid.into()))),
            (&format!("{systemd_pod}/system.slice/slurmstepd.scope/job_7/step_0"), Some(Slurm("7".into()))),
            (&format!("/system.slice/docker-{id}.scope"), Some(Docker("abababababab".into()))),
            (&format!("/machine.slice/libpod-{id}.scope/container"), Some(Docker("abababababab".into()))),
            ("/user.slice/user-1000.slice/job_9.scope", None),
        ] {
            assert_eq!(classify(&format!("3:cpu:/\n0::{path}\n")), expected, "{path}");
        }
    }
}
