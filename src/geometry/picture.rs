//! A GPU's slices from left to right, for a terminal or a page.

use crate::{hardware::Gpu, model::plan::PlannedInstance};

/// A stretch of a GPU: an instance, a gap, or with MIG off the whole of it.
pub(crate) struct Segment<'a> {
    /// In memory slices.
    pub width: u32,
    pub instance: Option<&'a PlannedInstance>,
}

pub(crate) fn segments<'a>(gpu: &Gpu, instances: &'a [PlannedInstance]) -> Vec<Segment<'a>> {
    let slots = gpu
        .profiles
        .iter()
        .flat_map(|profile| profile.starts.iter().map(|start| start + profile.slots))
        .max()
        .unwrap_or(1);
    let (mut segments, mut reached) = (Vec::new(), 0);
    for instance in instances {
        let start = instance.start * gpu.memory_slices / slots;
        let width = gpu
            .profile(&instance.profile)
            .map_or(1, |profile| profile.memory_slices);
        segments.extend([
            Segment {
                width: start.saturating_sub(reached),
                instance: None,
            },
            Segment {
                width,
                instance: Some(instance),
            },
        ]);
        reached = start + width;
    }
    segments.push(Segment {
        width: gpu.memory_slices.saturating_sub(reached),
        instance: None,
    });
    segments.retain(|stretch| stretch.width > 0);
    segments
}

/// As text of one width for every GPU. A spare is in parentheses.
pub(crate) fn draw(gpu: &Gpu, mig_enabled: bool, instances: &[PlannedInstance]) -> String {
    const WIDTH: u32 = 72;
    let parts = segments(gpu, instances)
        .into_iter()
        .map(|Segment { width, instance }| {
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
