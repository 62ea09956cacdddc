//! A GPU's slices from left to right, for a terminal or a page. It does not know what the instances are for.

use crate::{hardware::Gpu, model::plan::PlannedInstance};

/// The characters that one GPU is drawn in.
const TEXT_WIDTH: u32 = 72;

/// A stretch of a GPU: an instance, a gap, or with MIG off the whole of it.
pub(crate) struct GpuSegment<'a> {
    /// In memory slices.
    pub width: u32,
    /// None for a gap, or for the whole GPU.
    pub instance: Option<&'a PlannedInstance>,
}

/// Returns how many slots a GPU has, which is where its last placement ends, or 1 if no placement is known.
fn slots_of(gpu: &Gpu) -> u32 {
    gpu.profiles
        .iter()
        .flat_map(|profile| profile.starts.iter().map(|start| start + profile.slots))
        .max()
        .unwrap_or(1)
}

/// Returns a GPU's instances from left to right, with the gaps between them. `instances` must be sorted by start. An
/// instance whose profile the catalog lacks is one memory slice wide, and a GPU without instances is one gap.
pub(crate) fn segments<'a>(gpu: &Gpu, instances: &'a [PlannedInstance]) -> Vec<GpuSegment<'a>> {
    let slots = slots_of(gpu);
    let gap = |from: u32, to: u32| GpuSegment {
        width: to.saturating_sub(from),
        instance: None,
    };
    let mut segments = Vec::new();
    let mut drawn_to = 0;
    for instance in instances {
        let start = instance.start * gpu.memory_slices / slots;
        let width = gpu
            .profile(&instance.profile)
            .map_or(1, |profile| profile.memory_slices);
        segments.push(gap(drawn_to, start));
        segments.push(GpuSegment {
            width,
            instance: Some(instance),
        });
        drawn_to = start + width;
    }
    segments.push(gap(drawn_to, gpu.memory_slices));
    segments.retain(|segment| segment.width > 0);
    segments
}

/// Draws a GPU as one line of text, equally wide for every model. An instance in use is in brackets, a spare is in
/// parentheses, and a gap is dotted. With MIG off, the line is one bar. `instances` must be sorted by start.
pub(crate) fn draw(gpu: &Gpu, mig_enabled: bool, instances: &[PlannedInstance]) -> String {
    let draw_segment = |segment: GpuSegment| {
        // Two characters are for the brackets.
        let inner = (segment.width * TEXT_WIDTH / gpu.memory_slices) as usize - 2;
        match segment.instance {
            Some(instance) if instance.spare => format!("({:^inner$})", instance.profile),
            Some(instance) => format!("[{:=^inner$}]", instance.profile),
            None if mig_enabled => format!(" {:.<inner$} ", ""),
            None => format!("[{:=^inner$}]", " whole GPU, MIG off "),
        }
    };
    segments(gpu, instances)
        .into_iter()
        .map(draw_segment)
        .collect()
}
