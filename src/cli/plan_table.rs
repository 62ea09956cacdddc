//! A plan as a person reads it in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;

use super::output::{cell, table};
use crate::{
    advisor::Advisor,
    geometry::picture::draw,
    model::{
        action::Mover,
        display::{show_count, show_duration, show_hours, show_some},
        plan::{Assignment, Comparison, Plan, PlannedGpu, RequestChange},
        prices::show_money,
    },
    schedulers::{formats_for, kubernetes::KUBERNETES},
};

fn purpose(profile: &str, assignment: &Assignment) -> Option<String> {
    let batch = assignment
        .batch_size
        .map(|size| format!(", batch {size}"))
        .unwrap_or_default();
    let clients = assignment
        .clients
        .filter(|clients| *clients > 1)
        .map(|clients| format!(", {clients} clients"))
        .unwrap_or_default();
    Some(format!(
        "{profile}: {}{batch}{clients}",
        assignment.workload.as_ref()?
    ))
}

/// The lines under a GPU's number.
fn describe(advisor: &Advisor, gpu: &PlannedGpu) -> String {
    let state = match (gpu.reserved, gpu.changed, gpu.used) {
        (true, true, _) => "changed, reserve",
        (true, ..) => "reserve",
        (_, true, _) => "changed",
        (.., true) => "as it is",
        _ => "not needed",
    };
    let assigned = gpu
        .instances
        .iter()
        .map(|instance| (instance.profile.as_str(), &instance.assignment))
        .chain([("whole", &gpu.assignment)]);
    let purposes = assigned
        .filter_map(|(profile, assignment)| purpose(profile, assignment))
        .sorted()
        .dedup_with_count();
    let purposes: String = purposes
        .map(|(count, purpose)| format!("\n{:14}{count} x {purpose}", ""))
        .collect();
    format!(
        "{}  {state}{purposes}",
        draw(&advisor.gpu(&gpu.model), gpu.mig_enabled, &gpu.instances)
    )
}

fn layouts(out: &mut dyn Write, plan: &Plan, advisor: &Advisor) -> Result<()> {
    let drawn = plan.nodes.iter().map(|node| {
        let runs = node.gpus.iter().chunk_by(|gpu| describe(advisor, gpu));
        let lines = runs.into_iter().map(|(text, alike)| {
            let indexes = alike.map(|gpu| gpu.index).collect_vec();
            let last = indexes[1..]
                .last()
                .map(|last| format!("-{last}"))
                .unwrap_or_default();
            format!("  {:10}{text}\n", format!("GPU {}{last}", indexes[0]))
        });
        (
            &node.name,
            node.gpus.iter().map(|gpu| &gpu.model).unique().join(", "),
            lines.collect::<String>(),
        )
    });
    for ((models, lines), alike) in
        &drawn.chunk_by(|(_, models, lines)| (models.clone(), lines.clone()))
    {
        write!(
            out,
            "{} ({models})\n{lines}",
            show_some(alike.map(|(name, ..)| name).collect_vec().into_iter(), ", ")
        )?;
    }
    writeln!(out, "[wanted]  (spare)  ...unusable or free")
}

fn replay(
    out: &mut dyn Write,
    replay: &Comparison,
    plan: &Plan,
    currency: Option<&str>,
) -> Result<()> {
    let period = plan.period.phrase();
    let rows = replay.rows(plan.moves).into_iter().map(|(name, result)| {
        let [mean, p95] = replay.waits(result);
        let [gpus, on_target, stranded] =
            [result.gpus, result.jobs_on_target, result.jobs_stranded]
                .map(|count| count.to_string());
        [
            name.into(),
            gpus,
            show_hours(result.gpu_hours),
            cell(result.cost, |cost| show_money(cost, currency)),
            mean,
            p95,
            on_target,
            stranded,
        ]
    });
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
    let jobs = show_count(replay.today.jobs, "job");
    writeln!(
        out,
        "\nThe history's {jobs}{period}, replayed:\n{}",
        table(header, rows)
    )?;
    if plan
        .gpus()
        .any(|gpu| !(gpu.used || gpu.reserved || gpu.changed))
    {
        let meanwhile = if plan.movers.is_empty() {
            ""
        } else {
            " Keep those until the requests have changed."
        };
        writeln!(
            out,
            "The proposal's rows do without the GPUs that are not needed.{meanwhile}"
        )?;
    }
    Ok(())
}

pub(super) fn write(out: &mut dyn Write, plan: &Plan, advisor: &Advisor) -> Result<()> {
    plan.verdict()
        .iter()
        .try_for_each(|verdict| writeln!(out, "{verdict}"))?;
    writeln!(out, "{}", plan.headline())?;
    if let Some(queue) = &plan.queue {
        let [planned, whole] = [queue.finish_s, queue.finish_on_whole_gpus_s].map(show_duration);
        writeln!(
            out,
            "It finishes {} in about {planned}, against {whole} on whole GPUs.",
            show_count(queue.jobs, "job")
        )?;
    }
    plan.warnings()
        .iter()
        .try_for_each(|warning| writeln!(out, "{warning}."))?;
    writeln!(out)?;
    layouts(out, plan, advisor)?;
    if let Some(comparison) = &plan.replay {
        replay(out, comparison, plan, advisor.prices.currency.as_deref())?;
    }
    if let Some(queue) = &plan.queue {
        let parts = queue.split.iter().map(|part| {
            format!(
                "{}: {} on {}",
                part.workload,
                show_count(part.jobs, "job"),
                part.profile
            )
        });
        writeln!(
            out,
            "\nTo finish then, its jobs must make these requests:\n  {}",
            show_some(parts, "\n  ")
        )?;
    } else if !plan.request_changes.is_empty() {
        writeln!(
            out,
            "\nRequests to change, largest first:\n  {}",
            show_some(plan.request_changes.iter().map(change), "\n  ")
        )?;
    }
    let is_to_be_cut = plan.gpus_changed > 0 && !plan.says_keep();
    if !plan.rollout.is_empty() && (plan.today_known || !plan.request_changes.is_empty()) {
        writeln!(out, "\nRollout:")?;
        (1..).zip(&plan.rollout).try_for_each(|(number, wave)| {
            writeln!(out, "  {number}. {}", wave.steps().join("\n     "))
        })?;
        let commands = if is_to_be_cut {
            " Each --output below has the commands."
        } else {
            ""
        };
        writeln!(out, "  To go back, undo these steps in reverse.{commands}")?;
    }
    writeln!(out)?;
    if plan.may_be_for(KUBERNETES) {
        writeln!(
            out,
            "Kubernetes MIG strategy: {}.",
            plan.mig_strategy.name()
        )?;
    }
    plan.notes
        .iter()
        .try_for_each(|note| writeln!(out, "{note}."))?;
    if is_to_be_cut {
        writeln!(
            out,
            "To apply it: --output {}.",
            formats_for(plan).map(|format| format.name).join(" | ")
        )?;
    }
    Ok(())
}

fn change(change: &RequestChange) -> String {
    let why = change
        .why
        .as_ref()
        .map(|why| format!(" ({why})"))
        .unwrap_or_default();
    let by = if change.moved_by == Mover::Policy {
        "the policy"
    } else {
        "its owner"
    };
    format!(
        "{}: from {} to {}, by {by}{why}",
        change.workload, change.from, change.to[0]
    )
}
