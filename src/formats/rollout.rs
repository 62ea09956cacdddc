//! A plan's waves, and the way back, as the comments at the head of a layout's file. This module knows no tool's
//! commands: the caller gives them.

use crate::model::{
    display::show_count,
    plan::{Move, Plan, PlannedNode},
};

/// Each line as a comment of YAML or a shell.
pub(crate) fn comments(lines: &[String]) -> String {
    lines.iter().map(|line| format!("# {line}\n")).collect()
}

/// A line such as "First change 3 requests". None if there are no moves.
fn moves_line(opening: &str, moves: &[Move]) -> Option<String> {
    if moves.is_empty() {
        return None;
    }
    let requests = show_count(moves.len(), "request");
    Some(format!(
        "  {opening} {requests}, as `migtune plan` lists for this wave."
    ))
}

/// The lines that carry out each wave, and then those that undo the waves from last to first.
///
/// `commands` gives the commands that cut one node. `shown_by` goes between "Check that" and the wave's profiles.
pub(crate) fn steps(
    plan: &Plan,
    commands: impl Fn(&PlannedNode) -> Vec<String>,
    shown_by: &str,
) -> Vec<String> {
    let waves = plan.waves();
    let indented_commands = |node: &PlannedNode| {
        commands(node)
            .into_iter()
            .map(|command| format!("  {command}"))
    };
    let mut lines = Vec::new();
    for (index, (wave, nodes)) in waves.iter().enumerate() {
        lines.push(format!("Wave {}:", index + 1));
        lines.extend(moves_line("First change", &wave.move_first));
        for node in nodes {
            lines.extend(indented_commands(node));
        }
        lines.push(format!(
            "  Check that {shown_by} {}.",
            wave.offers_in_words()
        ));
        lines.extend(moves_line("Then change", &wave.then_move));
    }
    for (index, (wave, nodes)) in waves.iter().enumerate().rev() {
        lines.push(format!("To undo wave {}:", index + 1));
        lines.extend(moves_line("First change back", &wave.then_move));
        for node in nodes {
            lines.extend(indented_commands(&node.reversed()));
        }
        lines.extend(moves_line("Then change back", &wave.move_first));
    }
    lines
}
