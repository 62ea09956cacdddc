//! Today's layouts beside the proposed ones, slice by slice. `geometry` works out the widths, so this module knows no
//! placements.

use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};

use super::{parts::name, text::figures};
use crate::{
    advisor::Advisor,
    geometry::picture::{GpuSegment, segments},
    hardware::Gpu,
    model::{
        display::show_count,
        plan::{Plan, PlannedGpu, PlannedInstance, PlannedNode},
    },
    report::plan::gpu_state,
};

/// One GPU's layout. `is_not_needed` is asked of each slice, and of a whole GPU with None.
fn layout_bar(
    gpu: &Gpu,
    mig_enabled: bool,
    instances: &[PlannedInstance],
    is_not_needed: impl Fn(Option<&PlannedInstance>) -> bool,
) -> Markup {
    let gap_text = if instances.is_empty() {
        "MIG on, no instance"
    } else {
        ""
    };
    let class_of = |instance| {
        if is_not_needed(instance) {
            "spare"
        } else {
            "wanted"
        }
    };
    html! {
        div.gpu {
            @for GpuSegment { width, instance } in segments(gpu, instances) {
                @let (class, text) = match instance {
                    Some(slice) => (class_of(instance), slice.profile.as_str()),
                    None if mig_enabled => ("gap", gap_text),
                    None => (class_of(None), "whole GPU"),
                };
                span class=(class) style={ "flex-grow: " (width) } title=(text) { (text) }
            }
        }
    }
}

/// Whether the plan shows that the jobs can do without a slice or, for None, without a whole GPU. A plan shows nothing
/// of a GPU that it leaves as it is, or if its replay is in doubt.
fn is_not_needed(plan: &Plan, planned: &PlannedGpu, slice: Option<&PlannedInstance>) -> bool {
    if planned.left_as_is.is_some() || planned.reserved || plan.is_replay_in_doubt() {
        return false;
    }
    planned.not_needed || slice.is_some_and(|slice| slice.spare)
}

/// The cells of one GPU: today's layout, if that is known, and the proposed one. A GPU that stays is drawn once.
fn gpu_cells(plan: &Plan, planned: &PlannedGpu, gpu: &Gpu) -> Markup {
    let proposed = layout_bar(gpu, planned.mig_enabled, &planned.instances, |slice| {
        is_not_needed(plan, planned, slice)
    });
    html! {
        @if !plan.today_known {
            div data-label="Proposed" { (proposed) }
        } @else if let Some(today) = &planned.today {
            div data-label="Now" { (layout_bar(gpu, today.mig_enabled, &today.instances, |_| false)) }
            div data-label="Proposed" { (proposed) }
        } @else {
            div data-label="Now" { (proposed) }
            div data-label="Proposed" { span.soft { (gpu_state(planned)) } }
        }
    }
}

/// One node's models and GPUs, without its name. Neighbouring GPUs that look the same are drawn once.
fn node_drawing(plan: &Plan, node: &PlannedNode, advisor: &Advisor) -> Markup {
    let models = node.gpus.iter().map(|gpu| &gpu.model).unique().join(", ");
    let cells_of = |planned: &PlannedGpu| gpu_cells(plan, planned, &advisor.gpu(&planned.model));
    let rows = node
        .gpus
        .iter()
        .chunk_by(|planned| cells_of(planned).into_string());
    html! {
        p.caption { (figures(&models)) }
        div.layouts.assumed[!plan.today_known] {
            span.heading {}
            @if plan.today_known { span.heading { "Now" } }
            span.heading { "Proposed" }
            @for (cells, alike) in &rows {
                @let alike = alike.collect_vec();
                @match alike[..] {
                    [first, .., last] => strong.number { "GPUs " (first.index) "–" (last.index) },
                    _ => strong.number { "GPU " (alike[0].index) },
                }
                (PreEscaped(cells))
            }
        }
    }
}

/// Draws each of `nodes`. Those that look the same are drawn once, under all their names.
fn grouped<'a>(
    plan: &Plan,
    nodes: impl Iterator<Item = &'a PlannedNode>,
    advisor: &Advisor,
) -> Markup {
    let mut by_drawing = IndexMap::<String, Vec<&PlannedNode>>::new();
    for node in nodes {
        let drawing = node_drawing(plan, node, advisor).into_string();
        by_drawing.entry(drawing).or_default().push(node);
    }
    html! {
        @for (drawing, alike) in &by_drawing {
            div.alike {
                h3 { (show_count(alike.len(), "node")) @if alike.len() > 1 { " alike" } }
                // The nodes of a site that is not known are made up, and so are their names.
                @if plan.today_known { p { (name(&alike.iter().map(|node| &node.name).join(", "))) } }
                (PreEscaped(drawing))
            }
        }
    }
}

/// Every node, starting with those that change. If any does, the others are folded away.
pub(super) fn section(plan: &Plan, advisor: &Advisor) -> Markup {
    let (changed, unchanged): (Vec<_>, Vec<_>) =
        plan.nodes.iter().partition(|node| node.is_changed());
    html! {
        section.card {
            h2 { "Layouts" }
            p.caption { "A dashed slice or GPU is not needed: the replayed jobs do as well without it." }
            (grouped(plan, changed.iter().copied(), advisor))
            @if !unchanged.is_empty() {
                details.unchanged open[changed.is_empty()] {
                    summary { "Not changed: " (show_count(unchanged.len(), "node")) }
                    (grouped(plan, unchanged.into_iter(), advisor))
                }
            }
        }
    }
}
