//! A GPU's slices from left to right, for a terminal or a page.

use crate::{hardware::Gpu, model::plan::PlannedInstance};

/// A stretch of a GPU: an instance, a gap, or with MIG off the whole of it.
pub(crate) struct Stretch<'a> {
    /// In memory slices.
    pub width: u32,
    pub instance: Option<&'a PlannedInstance>,
}

pub(crate) fn stretches<'a>(gpu: &Gpu, instances: &'a [PlannedInstance]) -> Vec<Stretch<'a>> {
    let slots = gpu
        .profiles
        .iter()
        .flat_map(|profile| profile.starts.iter().map(|start| start + profile.size))
        .max()
        .unwrap_or(1);
    let (mut stretches, mut reached) = (Vec::new(), 0);
    for instance in instances {
        let start = instance.start * gpu.memory_slices / slots;
        let width = gpu.profile(&instance.profile).map_or(1, |profile| profile.memory_slices);
        stretches.extend([
            Stretch { width: start.saturating_sub(reached), instance: None },
            Stretch { width, instance: Some(instance) },
        ]);
        reached = start + width;
    }
    stretches.push(Stretch { width: gpu.memory_slices.saturating_sub(reached), instance: None });
    stretches.retain(|stretch| stretch.width > 0);
    stretches
}

/// As text of one width for every GPU. A spare is in parentheses.
pub(crate) fn draw(gpu: &Gpu, mig_enabled: bool, instances: &[PlannedInstance]) -> String {
    const WIDTH: u32 = 72;
    let parts = stretches(gpu, instances).into_iter().map(|Stretch { width, instance }| {
        let inner = (width * WIDTH / gpu.memory_slices) as usize - 2;
        match instance {
            Some(instance) if instance.spare => format!("({:^inner$})", instance.profile),
            Some(instance) => format!("[{:=^inner$}]", instance.profile),
            None if mig_enabled => format!(" {:.<inner$} ", ""),
            None => format!("[{:=^inner$}]", " whole GPU, MIG off "),
        }
    });
    parts.collect()
}
