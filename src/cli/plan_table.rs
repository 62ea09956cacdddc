//! A plan as a person reads it in a terminal. This module decides nothing, and knows no scheduler's commands.

use std::io::{Result, Write};

use itertools::Itertools;

use super::output::{cell, table};
use crate::{
    advisor::Advisor,
    geometry::picture::draw,
    model::{
        action::Mover,
        display::{show_count, show_duration, show_hours, show_some},
        plan::{
            Assignment, Plan, PlannedGpu, PlannedNode, QueueFinish, ReplayComparison, ReplayResult,
            RequestChange,
        },
        prices::show_money,
    },
    report::{
        self,
        plan::replay::{self, SizeRow},
    },
    schedulers::{formats_for, kubernetes::KUBERNETES},
};

/// Writes the whole plan: the verdict, the layouts, the replay, the requests to change, and how to roll it out.
pub(super) fn write(out: &mut dyn Write, plan: &Plan, advisor: &Advisor) -> Result<()> {
    write_summary(out, plan)?;
    if !plan.nodes.is_empty() {
        writeln!(out)?;
        write_layouts(out, plan, advisor)?;
    }
    if let Some(comparison) = &plan.replay {
        write_replay(out, comparison, plan, advisor.prices.currency.as_deref())?;
        write_waits_by_size(out, comparison)?;
    }
    match &plan.queue {
        Some(queue) => write_queue_requests(out, queue)?,
        None => write_request_changes(out, &plan.request_changes)?,
    }
    write_rollout(out, plan)?;
    writeln!(out)?;
    write_notes(out, plan)
}

fn write_summary(out: &mut dyn Write, plan: &Plan) -> Result<()> {
    if let Some(verdict) = &plan.verdict {
        writeln!(out, "{verdict}")?;
    }
    writeln!(out, "{}", report::plan::headline(plan))?;
    if let Some(queue) = &plan.queue {
        let jobs = show_count(queue.jobs, "job");
        let planned = show_duration(queue.finish_s);
        let whole = show_duration(queue.finish_on_whole_gpus_s);
        writeln!(
            out,
            "It finishes {jobs} in about {planned}, against {whole} on whole GPUs."
        )?;
    }
    for warning in report::plan::warnings(plan) {
        writeln!(out, "{warning}.")?;
    }
    Ok(())
}

/// Draws the nodes. Neighbours that look the same are drawn once, under all their names.
fn write_layouts(out: &mut dyn Write, plan: &Plan, advisor: &Advisor) -> Result<()> {
    for (drawing, alike) in &plan.nodes.iter().chunk_by(|node| draw_node(node, advisor)) {
        let names = alike.map(|node| &node.name).collect_vec();
        write!(out, "{} {drawing}", show_some(names.into_iter(), ", "))?;
    }
    writeln!(out, "[wanted]  (spare)  ...unusable or free")
}

/// What follows a node's name: its GPU models, and then its GPUs. Neighbours that look the same are drawn once.
fn draw_node(node: &PlannedNode, advisor: &Advisor) -> String {
    let models = node.gpus.iter().map(|gpu| &gpu.model).unique().join(", ");
    let mut text = format!("({models})\n");
    for (drawing, alike) in &node.gpus.iter().chunk_by(|gpu| draw_gpu(gpu, advisor)) {
        let indexes = alike.map(|gpu| gpu.index).collect_vec();
        let label = match indexes[..] {
            [first, .., last] => format!("GPU {first}-{last}"),
            _ => format!("GPU {}", indexes[0]),
        };
        text += &format!("  {label:10}{drawing}\n");
    }
    text
}

/// What follows a GPU's number: its layout and state, and then a line for each workload on it.
fn draw_gpu(gpu: &PlannedGpu, advisor: &Advisor) -> String {
    let layout = draw(&advisor.gpu(&gpu.model), gpu.mig_enabled, &gpu.instances);
    let mut text = format!("{layout}  {}", report::plan::gpu_state(gpu));

    let of_instances = gpu
        .instances
        .iter()
        .filter_map(|instance| purpose(&instance.profile, &instance.assignment));
    let purposes = of_instances.chain(purpose("whole", &gpu.assignment));
    for (count, purpose) in purposes.sorted().dedup_with_count() {
        text += &format!("\n{:14}{count} x {purpose}", "");
    }
    text
}

/// `1g.10gb: embed, batch 8, 2 clients`. None if no workload is assigned.
fn purpose(profile: &str, assignment: &Assignment) -> Option<String> {
    let workload = assignment.workload.as_ref()?;
    let mut text = format!("{profile}: {workload}");
    if let Some(size) = assignment.batch_size {
        text += &format!(", batch {size}");
    }
    if let Some(clients @ 2..) = assignment.clients {
        text += &format!(", {clients} clients");
    }
    Some(text)
}

fn write_replay(
    out: &mut dyn Write,
    comparison: &ReplayComparison,
    plan: &Plan,
    currency: Option<&str>,
) -> Result<()> {
    let header = [
        "LAYOUT",
        "GPUS",
        "GPU-HOURS",
        "COST",
        "MEAN WAIT",
        "P95 WAIT",
        "TARGETS MET",
        "NEVER START",
    ];
    let row = |(name, result): (String, &ReplayResult)| {
        [
            name,
            result.gpus.to_string(),
            show_hours(result.gpu_hours),
            cell(result.cost, |cost| show_money(cost, currency)),
            replay::wait(comparison, result.mean_wait_s),
            replay::wait(comparison, result.p95_wait_s),
            result.jobs_on_target.to_string(),
            result.jobs_stranded.to_string(),
        ]
    };
    let jobs = show_count(comparison.today.jobs, "job");
    let period = plan.period.phrase();
    writeln!(out, "\nThe history's {jobs}{period}, replayed:")?;
    writeln!(
        out,
        "{}",
        table(header, replay::rows(comparison, plan).into_iter().map(row))
    )?;

    if plan.gpus_not_needed() > 0 {
        write!(
            out,
            "The plan's rows do without the GPUs that are not needed."
        )?;
        if !plan.movers.is_empty() {
            write!(out, " Keep those until the requests have changed.")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Writes the mean wait on each size. Writes nothing if the waits are unknown.
fn write_waits_by_size(out: &mut dyn Write, comparison: &ReplayComparison) -> Result<()> {
    if !comparison.waits_known {
        return Ok(());
    }
    let header = ["GPU", "SIZE", "REALLY", "TODAY, REPLAYED", "PLAN"];
    let row = |SizeRow {
                   gpu,
                   profile,
                   cells,
               }| {
        let [observed, today, planned] = cells;
        [gpu.into(), profile.into(), observed, today, planned]
    };
    writeln!(out, "\nThe mean wait for each size:")?;
    writeln!(
        out,
        "{}",
        table(header, replay::size_rows(comparison).into_iter().map(row))
    )
}

fn write_queue_requests(out: &mut dyn Write, queue: &QueueFinish) -> Result<()> {
    let requests = queue.split.iter().map(|queued| {
        let jobs = show_count(queued.jobs, "job");
        format!("{}: {jobs} on {}", queued.workload, queued.profile)
    });
    writeln!(out, "\nTo finish then, its jobs must make these requests:")?;
    writeln!(out, "  {}", show_some(requests, "\n  "))
}

fn write_request_changes(out: &mut dyn Write, changes: &[RequestChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nRequests to change, largest first:")?;
    writeln!(
        out,
        "  {}",
        show_some(changes.iter().map(change_in_words), "\n  ")
    )
}

fn change_in_words(change: &RequestChange) -> String {
    let mover = match change.moved_by {
        Mover::Policy => "the policy",
        Mover::Owner => "its owner",
    };
    let mut text = format!(
        "{}: from {} to {}, by {mover}",
        change.workload, change.from, change.to[0]
    );
    if let Some(why) = &change.why {
        text += &format!(" ({why})");
    }
    text
}

/// Writes the steps, unless the plan is not to be applied. On made-up nodes with no request to change they would say
/// nothing, and are left out.
fn write_rollout(out: &mut dyn Write, plan: &Plan) -> Result<()> {
    let says_nothing = !plan.today_known && plan.request_changes.is_empty();
    if !plan.may_be_rolled_out() || says_nothing {
        return Ok(());
    }
    writeln!(out, "\nRollout:")?;
    for (number, step) in (1..).zip(report::plan::rollout_steps(plan)) {
        writeln!(out, "  {number}. {step}")?;
    }
    writeln!(
        out,
        "  To go back, undo these steps in reverse. Each --output below has the commands."
    )
}

fn write_notes(out: &mut dyn Write, plan: &Plan) -> Result<()> {
    if plan.may_be_for(KUBERNETES) {
        writeln!(
            out,
            "Kubernetes MIG strategy: {}.",
            plan.mig_strategy.name()
        )?;
    }
    for note in &plan.notes {
        writeln!(out, "{note}.")?;
    }
    if plan.may_be_rolled_out() {
        let formats = formats_for(plan).map(|format| format.name).join(" | ");
        writeln!(out, "To apply it: --output {formats}.")?;
    }
    Ok(())
}
