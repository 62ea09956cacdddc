//! The list of Actions, as it heads a report in a terminal.

use std::io::{Result, Write};

use super::output::{Length, paragraph};
use crate::{report::lead::Lead, usage::DecidedWorkload};

pub(super) fn write(out: &mut dyn Write, all: &[DecidedWorkload], length: Length) -> Result<()> {
    let lead = Lead::of(all, length.actions());
    paragraph(out, "", &lead.headline)?;
    for (number, decided) in (1..).zip(&lead.top) {
        let (advice, gain) = (decided.advice(), decided.gain(decided.savable()));
        let gain = gain
            .map(|gain| format!(", which {gain}"))
            .unwrap_or_default();
        writeln!(out)?;
        paragraph(
            out,
            "",
            &format!(
                "{number}. {} on {}: {}{gain}",
                advice.workload,
                advice.gpu,
                decided.phrase()
            ),
        )?;
        paragraph(out, "   ", &decided.how())?;
    }
    let rest = lead.rest.map(|rest| format!("{rest} --all shows them."));
    let remarks: Vec<_> = rest.into_iter().chain(lead.remarks).collect();
    if !remarks.is_empty() {
        writeln!(out)?;
    }
    remarks
        .iter()
        .try_for_each(|remark| paragraph(out, "", remark))?;
    writeln!(out)
}
