//! The lines of a submit file. A job asks for a GPU by its properties, not by its profile.

use crate::model::request::Ask;

/// HTCondor's ads show a little less than an instance's usable memory, and sizes move between drivers.
const ADVERTISED_MEMORY_SLACK: f64 = 0.1;

pub(super) fn lines(Ask { gpu, profile, count }: &Ask) -> String {
    let mut text = format!("request_GPUs = {count}");
    let Some(mib) = profile.memory_mib.map(f64::from) else { return text };
    let [least, most] = [-1.0, 1.0].map(|side| (mib * (1.0 + side * ADVERTISED_MEMORY_SLACK)).round());
    text += &format!("\nrequire_gpus = GlobalMemoryMb >= {least} && GlobalMemoryMb <= {most}");
    let has_smaller_twin =
        gpu.profiles.iter().any(|other| other.memory_slices == profile.memory_slices && other.share < profile.share);
    if has_smaller_twin && let Some(sms) = profile.sm_count {
        text += &format!(" && ComputeUnits >= {sms}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::Catalog;

    #[test]
    fn profiles_with_equal_memory_are_told_apart() {
        let catalog = Catalog::embedded();
        let gpu = catalog.get("A100-40GB").unwrap();
        let text = |name| lines(&Ask { gpu, profile: gpu.profile(name).unwrap(), count: 1 });
        assert!(text("4g.20gb").ends_with("ComputeUnits >= 56"));
        assert!(text("3g.20gb").ends_with("GlobalMemoryMb >= 17971 && GlobalMemoryMb <= 21965"));
    }
}
