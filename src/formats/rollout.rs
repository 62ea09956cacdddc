//! A plan's waves, and the way back, as the comments at the head of a layout's file.

use crate::model::{
    display::show_count,
    plan::{Move, Plan, PlannedNode},
};

pub(crate) fn comments(lines: &[String]) -> String {
    lines.iter().map(|line| format!("# {line}\n")).collect()
}

fn moves(when: &str, moves: &[Move]) -> Option<String> {
    (!moves.is_empty()).then(|| {
        format!(
            "  {when} change {}, as `migtune plan` lists for this wave.",
            show_count(moves.len(), "request")
        )
    })
}

/// `commands` cut one node. `shown_by` ends the sentence "Check that …", before the profiles.
pub(crate) fn steps(
    plan: &Plan,
    commands: impl Fn(&PlannedNode) -> Vec<String>,
    shown_by: &str,
) -> Vec<String> {
    let (waves, mut lines) = (plan.waves(), Vec::new());
    let indented = |node: &PlannedNode| {
        commands(node)
            .into_iter()
            .map(|command| format!("  {command}"))
    };
    for (number, (wave, nodes)) in (1..).zip(&waves) {
        lines.push(format!("Wave {number}:"));
        lines.extend(moves("First", &wave.move_first));
        lines.extend(nodes.iter().copied().flat_map(indented));
        lines.push(format!(
            "  Check that {shown_by} {}.",
            wave.offers_in_words()
        ));
        lines.extend(moves("Then", &wave.then_move));
    }
    for (number, (wave, nodes)) in (1..waves.len() + 1).zip(&waves).rev() {
        lines.push(format!("To undo wave {number}:"));
        lines.extend(
            moves("First", &wave.then_move).map(|line| line.replace("change", "change back")),
        );
        lines.extend(nodes.iter().flat_map(|node| indented(&node.reversed())));
        lines.extend(
            moves("Then", &wave.move_first).map(|line| line.replace("change", "change back")),
        );
    }
    lines
}
