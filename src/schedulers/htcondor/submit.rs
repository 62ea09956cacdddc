//! Writes the lines of a submit file. A job asks for a GPU by its properties, so the site's listing is never consulted.

use crate::{
    hardware::{Gpu, Profile},
    model::request::Ask,
};

/// HTCondor's ads show a little less than an instance's usable memory, and sizes move between drivers.
const ADVERTISED_MEMORY_SLACK: f64 = 0.1;

/// Returns the condition that only this profile meets. None if the catalog does not know its memory.
fn on_profile(gpu: &Gpu, profile: &Profile) -> Option<String> {
    let mib = f64::from(profile.memory_mib?);
    let least = (mib * (1.0 - ADVERTISED_MEMORY_SLACK)).round();
    let most = (mib * (1.0 + ADVERTISED_MEMORY_SLACK)).round();
    let mut text = format!("GlobalMemoryMb >= {least} && GlobalMemoryMb <= {most}");
    let has_smaller_twin = gpu
        .profiles
        .iter()
        .any(|other| other.memory_slices == profile.memory_slices && other.share < profile.share);
    if has_smaller_twin && let Some(sms) = profile.sm_count {
        text += &format!(" && ComputeUnits >= {sms}");
    }
    Some(text)
}

/// Returns the condition that only this model meets. An instance's name is its GPU's, followed by ` MIG` and its profile.
/// None if the catalog has no product name.
fn on_model(gpu: &Gpu) -> Option<String> {
    let products = gpu.product_names.join("|");
    (!products.is_empty()).then(|| format!("regexp(\"^({products})( MIG|$)\", DeviceName)"))
}

pub(super) fn lines(ask: &Ask) -> String {
    let mut conditions = Vec::new();
    conditions.extend(on_profile(ask.gpu, ask.profile));
    if ask.names_model {
        conditions.extend(on_model(ask.gpu));
    }
    let request = format!("request_GPUs = {}", ask.count);
    if conditions.is_empty() {
        return request;
    }
    format!("{request}\nrequire_gpus = {}", conditions.join(" && "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::Catalog;

    #[test]
    fn profiles_with_equal_memory_are_told_apart() {
        let catalog = Catalog::embedded();
        let gpu = catalog.get("A100-40GB").unwrap();
        let job = &Default::default();
        let site = &Default::default();
        let ask = |profile| Ask {
            gpu,
            profile,
            count: 1,
            is_only_a_new_count: false,
            spans_nodes: false,
            names_model: false,
            namespace: "",
            job,
            site,
            offer: None,
        };
        let text = |name| lines(&ask(gpu.profile(name).unwrap()));
        assert!(text("4g.20gb").ends_with("ComputeUnits >= 56"));
        assert!(text("3g.20gb").ends_with("GlobalMemoryMb >= 17971 && GlobalMemoryMb <= 21965"));
    }
}
