//! Lays out the list of Actions that heads a report in a terminal. It must not word anything itself: `report` does.

use std::io::{Result, Write};

use super::output::{ListLength, paragraph};
use crate::{
    report::{action::title_with_gain, how::how, lead::ReportLead, words::Audience},
    usage::DecidedWorkload,
};

pub(super) fn write(
    out: &mut dyn Write,
    all: &[DecidedWorkload],
    length: ListLength,
) -> Result<()> {
    let lead = ReportLead::of(all, length.actions());
    paragraph(out, "", &lead.headline.to_string())?;
    writeln!(out)?;
    for (number, decided) in (1..).zip(&lead.top) {
        let advice = decided.advice();
        let title = title_with_gain(decided, decided.savable());
        paragraph(
            out,
            "",
            &format!("{number}. {} on {}: {title}", advice.workload, advice.gpu),
        )?;
        if let Some(how) = how(decided, Audience::Operator) {
            paragraph(out, "   ", &how)?;
        }
    }
    if let Some(rest) = &lead.rest {
        paragraph(out, "", &format!("{rest} --all shows them."))?;
    }
    if !lead.top.is_empty() {
        writeln!(out)?;
    }
    for remark in &lead.remarks {
        paragraph(out, "", &remark.to_string())?;
    }
    if !lead.remarks.is_empty() {
        writeln!(out)?;
    }
    Ok(())
}
