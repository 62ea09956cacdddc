//! Today's layouts beside the proposed ones, slice by slice. `geometry` works out the widths, so this module knows no
//! placements.

use itertools::Itertools;
use maud::{Markup, html};

use crate::{
    advisor::Advisor,
    geometry::picture::{GpuSegment, segments},
    hardware::Gpu,
    model::plan::{Plan, PlannedGpu, PlannedInstance, PlannedNode},
    report::plan::gpu_state,
};

const MOST_NODES: usize = 8;

/// The CSS class for a slice or a whole GPU: solid if it is needed, and dashed if not.
fn class_for(is_needed: bool) -> &'static str {
    if is_needed { "wanted" } else { "spare" }
}

/// One GPU's layout. `is_used` matters only with MIG off. `label` is for screen readers.
fn layout_bar(
    gpu: &Gpu,
    mig_enabled: bool,
    instances: &[PlannedInstance],
    is_used: bool,
    label: &str,
) -> Markup {
    let gap_text = if instances.is_empty() {
        "MIG on, no instance"
    } else {
        ""
    };
    html! {
        div.gpu role="group" aria-label=(label) {
            @for GpuSegment { width, instance } in segments(gpu, instances) {
                @let (class, text) = match instance {
                    Some(instance) => (class_for(!instance.spare), instance.profile.as_str()),
                    None if mig_enabled => ("gap", gap_text),
                    None => (class_for(is_used), "whole GPU"),
                };
                span class=(class) style={ "flex-grow: " (width) } { (text) }
            }
        }
    }
}

fn todays_layout(planned: &PlannedGpu, gpu: &Gpu) -> Markup {
    match &planned.today {
        Some(today) => layout_bar(gpu, today.mig_enabled, &today.instances, false, "now"),
        None => layout_bar(
            gpu,
            planned.mig_enabled,
            &planned.instances,
            !planned.not_needed,
            "now",
        ),
    }
}

/// The proposed layout, or a few words where today's is drawn beside it and stays.
fn proposed_layout(planned: &PlannedGpu, gpu: &Gpu, today_known: bool) -> Markup {
    if planned.changed || !today_known {
        return layout_bar(
            gpu,
            planned.mig_enabled,
            &planned.instances,
            planned.used,
            "proposed",
        );
    }
    html! { span.soft { (gpu_state(planned)) } }
}

/// One node's GPUs. A made-up node has no name, and no column for today.
fn node_layouts(node: &PlannedNode, today_known: bool, advisor: &Advisor) -> Markup {
    let name = if today_known {
        &node.name
    } else {
        "A node like this"
    };
    let models = node.gpus.iter().map(|gpu| &gpu.model).unique().join(", ");
    html! {
        h3 { (name) " " small { (models) } }
        div.layouts.assumed[!today_known] {
            span.heading {}
            @if today_known { span.heading { "Now" } }
            span.heading { "Proposed" }
            @for planned in &node.gpus {
                @let gpu = advisor.gpu(&planned.model);
                strong { "GPU " (planned.index) }
                @if today_known {
                    div data-label="Now" { (todays_layout(planned, &gpu)) }
                }
                div data-label="Proposed" { (proposed_layout(planned, &gpu, today_known)) }
            }
        }
    }
}

/// The first few nodes, starting with those that change.
pub(super) fn section(plan: &Plan, advisor: &Advisor) -> Markup {
    let changed = plan.nodes.iter().filter(|node| node.is_changed());
    let unchanged = plan.nodes.iter().filter(|node| !node.is_changed());
    html! {
        section.card {
            h2 { "Layouts" }
            p.caption { "Solid slices are needed, and dashed ones are not." }
            @for node in changed.chain(unchanged).take(MOST_NODES) {
                (node_layouts(node, plan.today_known, advisor))
            }
            @if plan.nodes.len() > MOST_NODES {
                p { a href="plan" { "All " (plan.nodes.len()) " nodes, as JSON" } }
            }
        }
    }
}
