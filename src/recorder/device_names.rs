//! Gives a device the catalog's names, from what its series and the site's listing say. It must not know of jobs.

use itertools::Itertools;

use super::tracks::HeldDevice;
use crate::{
    formats::SourceContext,
    hardware::{ModelClues, ProfileOfModel, UNKNOWN},
    model::{Site, counter::CounterSource, doubt, snapshot::MIB},
};

/// Returns the GPU model that the site's listing gives a node, or None unless all the node's GPUs are of one model.
fn model_of_node<'a>(name: &str, site: &'a Site) -> Option<&'a str> {
    // Telemetry may name the node with its domain, or with a port.
    let short_name = name.split([':', '.']).next()?;
    let node = site.node(name).or_else(|| site.node(short_name))?;
    let mut models = node.devices.iter().map(|devices| devices.gpu.as_deref());
    models.all_equal_value().ok()?
}

/// Returns the catalog's names for a device. A name that does not resolve becomes `unknown`, so that no run is lost.
/// `memory_total` is in bytes.
pub(super) fn model_and_profile(
    device: &HeldDevice,
    memory_total: Option<f64>,
    context: SourceContext,
) -> ProfileOfModel {
    let listed_model = match (&device.node, context.site) {
        (Some(node), Some(site)) => model_of_node(node, site),
        _ => None,
    };
    let clues = ModelClues {
        model: listed_model.or(context.gpu),
        memory_mib: memory_total.map(|bytes| bytes / MIB),
        pci_id: None,
    };
    let attempts = [
        (device.product.as_str(), device.profile.as_str()),
        (&device.product, UNKNOWN),
        (UNKNOWN, &device.profile),
    ];
    for (product, profile) in attempts {
        if let Ok(names) = context.catalog.resolve(product, profile, clues) {
            return names;
        }
    }
    ProfileOfModel::unknown()
}

/// Returns the name of what read a device's activity.
pub(super) fn source_of(device: &HeldDevice) -> &str {
    let source = device.source.as_deref();
    source.unwrap_or(CounterSource::Nvml.name())
}

/// Whether a device's activity can be falsely low. `names` are the catalog's for the device.
pub(super) fn may_read_low(
    device: &HeldDevice,
    names: &ProfileOfModel,
    context: SourceContext,
) -> bool {
    doubt::may_read_low(
        context.catalog.get(&names.model),
        &names.profile,
        CounterSource::named(source_of(device)),
    )
}
