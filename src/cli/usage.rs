//! `migtune usage`: prints who held, wasted and saved what, or the owners' notes. It must not count any hours itself.

use std::{
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};

use super::{action_list, output, sources::Sources, usage_table};
use crate::{
    advisor::{self, Advisor, Analysis, PlanQuery, PlanSubject, Query},
    error::{Error, Result},
    model::{display::show_count, plan::Plan},
    pages,
    report::note::{self, Note, NotePart},
    report::usage::{with_actions, write_csv},
    usage::{By, DecidedWorkload},
};

#[derive(Args)]
pub(super) struct UsageArguments {
    /// What to group the hours by: owner, team, workload, kind, gpu or node
    #[arg(long, value_name = "WHAT", default_value = "owner", value_parser = By::named)]
    by: By,
    /// Print the note for this owner instead, as text or with --output html
    #[arg(long, value_name = "OWNER", conflicts_with_all = ["by", "notes"])]
    note: Option<String>,
    /// Write a note for each owner who has something to do into this folder instead. Nothing is sent
    #[arg(long, value_name = "FOLDER", conflicts_with = "by")]
    notes: Option<PathBuf>,
    #[command(flatten)]
    length: output::ListLength,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: UsageFormat,
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    sources: Sources,
}

/// The forms in which usage can be printed.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum UsageFormat {
    Table,
    Json,
    Csv,
    Html,
}

/// A note as HTML if that is the `format`, and otherwise as text.
fn note_in(format: UsageFormat, parts: &[NotePart]) -> String {
    if format == UsageFormat::Html {
        pages::note::standalone(parts).into_string()
    } else {
        note::as_text(parts)
    }
}

/// The name of an owner's file, without its extension.
///
/// The owner is percent-encoded, so that a `/` cannot lead out of the folder. A name that is then too long is cut, and
/// told apart from others by a hash.
fn file_name(owner: &str) -> String {
    const LONGEST: usize = 250;
    let name: String = url::form_urlencoded::byte_serialize(owner.as_bytes()).collect();
    if name.len() <= LONGEST {
        return name;
    }
    let start = owner[..owner.floor_char_boundary(LONGEST / 2)]
        .replace(|letter: char| !letter.is_alphanumeric(), "_");
    format!(
        "{start}-{:016x}",
        xxhash_rust::xxh3::xxh3_64(owner.as_bytes())
    )
}

/// Returns the plan that `migtune plan` would give, so that a note can warn of a size which it takes away. None if no
/// note could name a size that the site has, or if there is no such plan.
fn plan_for_notes(
    advisor: &Advisor,
    analysis: &Analysis,
    shown: &[DecidedWorkload],
) -> Option<Plan> {
    let names_a_size = shown.iter().any(|decided| decided.action.ask.is_some());
    if !analysis.site.is_known() || !names_a_size {
        return None;
    }
    let subject = PlanSubject::History(analysis);
    match advisor::plan(advisor, subject, &analysis.site, &PlanQuery::default()) {
        Ok(plan) => Some(plan),
        // There is nothing to plan for.
        Err(Error::NotFound(_)) => None,
        Err(error) => {
            tracing::warn!(
                "the notes cannot warn of a proposed change, since there is no plan: {error}"
            );
            None
        }
    }
}

fn write_notes(folder: &Path, format: UsageFormat, notes: &[Note]) -> Result<()> {
    // The folder is private, because the notes name every owner's jobs.
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .map_err(|e| Error::io(folder.display(), e))?;
    let extension = if format == UsageFormat::Html {
        "html"
    } else {
        "txt"
    };
    for Note { owner, parts, .. } in notes {
        let file = folder.join(format!("{}.{extension}", file_name(owner)));
        std::fs::write(&file, note_in(format, parts)).map_err(|e| Error::io(file.display(), e))?;
    }
    tracing::info!(
        "wrote {} into {}",
        show_count(notes.len(), "note"),
        folder.display()
    );
    Ok(())
}

pub(super) async fn run(
    UsageArguments {
        by,
        note,
        notes,
        length,
        output,
        query,
        sources,
    }: UsageArguments,
) -> Result<()> {
    let wants_notes = note.is_some() || notes.is_some();
    if wants_notes && matches!(output, UsageFormat::Json | UsageFormat::Csv) {
        return Err(Error::Usage("a note is text or html".into()));
    }
    let advisor = sources.advisor()?;
    // The hours are those that were held, whatever size the next job has. The Actions are today's in any period.
    let query = Query {
        work: None,
        period: sources.period()?,
        ..query
    };
    let analysis = sources
        .analyse(&advisor, &query, advisor.context(query.gpu.as_deref()))
        .await?;
    let shown = advisor.shown(&analysis, &query)?;
    let mut plan = None;
    if wants_notes {
        output::warn_of_omissions(&analysis.site.age());
        plan = plan_for_notes(&advisor, &analysis, &shown);
    }
    if let Some(folder) = notes {
        let mut notes = note::to_owners(&shown, plan.as_ref(), |_| true);
        notes.retain(|note| note.has_something_to_do);
        return write_notes(&folder, output, &notes);
    }
    if let Some(owner) = note {
        let Some(Note { parts, .. }) =
            note::to_owners(&shown, plan.as_ref(), |name| name == owner).pop()
        else {
            return Err(Error::NotFound(format!(
                "{owner:?} held no GPU in the period"
            )));
        };
        return output::print(|out| out.write_all(note_in(output, &parts).as_bytes()));
    }
    let usage = with_actions(&shown, by, &analysis.site);
    let is_about_whole_site = query.workload.is_none() && query.gpu.is_none();
    if is_about_whole_site {
        for warning in &usage.warnings {
            tracing::warn!("{warning}");
        }
    }
    match output {
        UsageFormat::Table => output::print(|out| {
            action_list::write(out, &shown, length)?;
            usage_table::write(out, &usage, length)?;
            output::site_age(out, usage.site)
        }),
        UsageFormat::Json => output::print_json(&usage),
        UsageFormat::Csv => {
            output::warn_of_omissions(&usage.site);
            output::print(|out| write_csv(&usage, &usage.groups, out))
        }
        UsageFormat::Html => {
            let page = pages::usage::standalone(&usage, &shown, &analysis.site).into_string();
            output::print(|out| out.write_all(page.as_bytes()))
        }
    }
}
