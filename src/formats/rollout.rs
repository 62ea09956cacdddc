//! A plan's waves, and the way back, as the comments at the head of a layout's file. This module knows no tool's
//! commands: the caller gives them.

use crate::model::{
    action::Mover,
    display::show_count,
    plan::{Move, Plan, PlannedNode},
};

/// Each line as a comment of YAML or a shell.
pub(crate) fn comments(lines: &[String]) -> String {
    lines.iter().map(|line| format!("# {line}\n")).collect()
}

/// The plan's verdict for a file's head. A page shows such files as they are, so the verdict loses its backticks.
pub(crate) fn verdict(plan: &Plan) -> Option<String> {
    Some(plan.verdict.as_ref()?.replace('`', ""))
}

/// The plan's verdict, if it has one, and which nodes a file of commands is for.
pub(crate) fn heading(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::from_iter(verdict(plan));
    match plan.changed_nodes().count() {
        0 => lines.push("The plan changes no node, so there is nothing to apply.".into()),
        count => lines.push(format!(
            "This is only for the {} that the plan changes. Every other node stays as it is.",
            show_count(count, "node")
        )),
    }
    lines
}

/// A line such as "First have owners change 3 requests". None if no owner has a move to make.
fn moves_line(opening: &str, moves: &[Move]) -> Option<String> {
    let count = moves
        .iter()
        .filter(|change| change.moved_by == Mover::Owner)
        .count();
    if count == 0 {
        return None;
    }
    let requests = show_count(count, "request");
    Some(format!(
        "  {opening} {requests}, as the plan lists for this wave."
    ))
}

fn indented(commands: Vec<String>) -> impl Iterator<Item = String> {
    commands.into_iter().map(|command| format!("  {command}"))
}

/// The lines that carry out each wave.
///
/// `commands` gives the commands that cut one wave's nodes. `shown_by` goes between "Check that" and their profiles.
pub(crate) fn forward(
    plan: &Plan,
    commands: impl Fn(&[&PlannedNode]) -> Vec<String>,
    shown_by: &str,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, (wave, nodes)) in plan.waves().iter().enumerate() {
        lines.push(format!("Wave {}:", index + 1));
        lines.extend(moves_line("First warn the owners of", &wave.redirect_first));
        lines.extend(moves_line("First have owners change", &wave.move_first));
        lines.extend(indented(commands(nodes)));
        lines.push(format!(
            "  Check that {shown_by} {}.",
            wave.offers_in_words()
        ));
        lines.extend(moves_line("Then have owners change", &wave.then_move));
    }
    lines
}

/// The lines that undo the waves, from last to first. `commands` gives those that restore one wave's nodes.
pub(crate) fn back(plan: &Plan, commands: impl Fn(&[&PlannedNode]) -> Vec<String>) -> Vec<String> {
    let mut lines = Vec::new();
    if plan.gpus_changed > 0 && plan.movers.contains_key(&Mover::Policy) {
        lines.push(
            "Before going back, set the policy to advise, and wait until no job is queued for the new slices.".into(),
        );
    }
    for (index, (wave, nodes)) in plan.waves().iter().enumerate().rev() {
        lines.push(format!("To undo wave {}:", index + 1));
        lines.extend(moves_line("First have owners change back", &wave.then_move));
        lines.extend(indented(commands(nodes)));
        lines.extend(moves_line("Then have owners change back", &wave.move_first));
    }
    lines
}
