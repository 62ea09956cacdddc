//! Today's layouts beside the proposed ones, slice by slice.

use itertools::Itertools;
use maud::{Markup, html};

use crate::{
    advisor::Advisor,
    geometry::picture::{Segment, segments},
    hardware::Gpu,
    model::{
        display::show_number,
        plan::{Plan, PlannedInstance},
    },
};

const MOST_NODES: usize = 24;

fn bar(gpu: &Gpu, mig_enabled: bool, instances: &[PlannedInstance], used: bool, when: &str) -> Markup {
    html! { div.gpu role="group" aria-label=(when) {
        @for Segment { width, instance } in segments(gpu, instances) {
            @let (class, text) = match instance {
                Some(instance) => (if instance.spare { "spare" } else { "wanted" }, instance.profile.as_str()),
                None if mig_enabled => ("gap", if instances.is_empty() { "MIG on, no instance" } else { "" }),
                None => (if used { "wanted" } else { "spare" }, "whole GPU"),
            };
            span class=(class) style={ "flex-grow: " (width) } { (text) }
        }
    } }
}

pub(super) fn section(plan: &Plan, advisor: &Advisor) -> Markup {
    let changed_first = plan.nodes.iter().sorted_by_key(|node| !node.gpus.iter().any(|gpu| gpu.changed));
    html! {
        h2 { "Layouts" }
        p {
            (plan.headline())
            @if let Some(replay) = &plan.replay {
                " Replayed, the history takes " (show_number(replay.proposal.gpu_hours)) " GPU-hours instead of " (show_number(replay.today.gpu_hours)) "."
            }
            @for warning in plan.warnings() { " " strong { (warning) "." } }
            br;
            small { "Solid slices are needed, and dashed ones are not. " code { "migtune plan" } " prints what applies the proposal." }
        }
        @for node in changed_first.take(MOST_NODES) {
            h3 { (node.name) }
            div.layouts {
                span.heading {} span.heading.soft { "Now" } span.heading.soft { "Proposed" }
                @for own in &node.gpus {
                    @let gpu = advisor.gpu(&own.model);
                    span { "GPU " (own.index) }
                    @match &own.today {
                        Some(today) => (bar(&gpu, today.mig_enabled, &today.instances, false, "now")),
                        None => (bar(&gpu, own.mig_enabled, &own.instances, own.used, "now")),
                    }
                    @if own.changed { (bar(&gpu, own.mig_enabled, &own.instances, own.used, "proposed")) } @else { span.soft { @if own.used { "no change" } @else { "not needed" } } }
                }
            }
        }
        @if plan.nodes.len() > MOST_NODES { p { a href="plan" { "All " (plan.nodes.len()) " nodes, as JSON" } } }
    }
}
