//! Today's layouts beside the proposed ones, slice by slice.

use itertools::Itertools;
use maud::{Markup, html};

use crate::{
    advisor::Advisor,
    geometry::picture::{Segment, segments},
    hardware::Gpu,
    model::plan::{Plan, PlannedInstance, PlannedNode},
};

const MOST_NODES: usize = 8;

fn bar(
    gpu: &Gpu,
    mig_enabled: bool,
    instances: &[PlannedInstance],
    used: bool,
    when: &str,
) -> Markup {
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

fn node(node: &PlannedNode, plan: &Plan, advisor: &Advisor) -> Markup {
    html! {
        h3 {
            @if plan.today_known { (node.name) } @else { "A node like this" }
            " " small { (node.gpus.iter().map(|gpu| &gpu.model).unique().join(", ")) }
        }
        div.layouts.assumed[!plan.today_known] {
            span.heading {} @if plan.today_known { span.heading { "Now" } } span.heading { "Proposed" }
            @for card in &node.gpus {
                @let gpu = advisor.gpu(&card.model);
                strong { "GPU " (card.index) }
                @if plan.today_known {
                    div data-label="Now" {
                        @match &card.today {
                            Some(today) => (bar(&gpu, today.mig_enabled, &today.instances, false, "now")),
                            None => (bar(&gpu, card.mig_enabled, &card.instances, card.used, "now")),
                        }
                    }
                }
                div data-label="Proposed" {
                    @if card.changed || !plan.today_known { (bar(&gpu, card.mig_enabled, &card.instances, card.used, "proposed")) }
                    @else { span.soft { @if card.used { "no change" } @else { "no change, not needed" } } }
                }
            }
        }
    }
}

pub(super) fn section(plan: &Plan, advisor: &Advisor) -> Markup {
    let changed_first = plan.nodes.iter().sorted_by_key(|node| !node.is_changed());
    html! {
        section.card {
            h2 { "Layouts" }
            p.caption { "Solid slices are needed, and dashed ones are not." }
            @for planned in changed_first.take(MOST_NODES) { (node(planned, plan, advisor)) }
            @if plan.nodes.len() > MOST_NODES { p { a href="plan" { "All " (plan.nodes.len()) " nodes, as JSON" } } }
        }
    }
}
