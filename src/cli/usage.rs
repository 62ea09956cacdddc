//! `migtune usage`

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{output, sources::Sources, usage_table};
use crate::{
    advisor::{Keeping, Query},
    error::{Error, Result},
    model::display::show_count,
    pages,
    report::note::{self, Part},
    usage::{By, Usage},
};

#[derive(Args)]
pub(super) struct Arguments {
    /// What to group the hours by: owner, team, workload, kind, gpu or node
    #[arg(long, value_name = "WHAT", default_value = "owner", value_parser = By::named)]
    by: By,
    /// Print the note for this owner instead, as text or with --output html
    #[arg(long, value_name = "OWNER", conflicts_with_all = ["by", "notes"])]
    note: Option<String>,
    /// Write a note for each owner into this folder instead. Nothing is sent
    #[arg(long, value_name = "FOLDER", conflicts_with = "by")]
    notes: Option<PathBuf>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
    Html,
}

fn note_in(format: Format, parts: &[Part]) -> String {
    if format == Format::Html { pages::note::standalone(parts).0 } else { note::as_text(parts) }
}

/// An owner's name is percent-encoded, so that it stays one file's name.
fn write_notes(folder: &Path, format: Format, notes: &[(&str, Vec<Part>)]) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(|e| Error::io(folder.display(), e))?;
    for (owner, parts) in notes {
        let name: String = url::form_urlencoded::byte_serialize(owner.as_bytes()).collect();
        let file = folder.join(format!("{name}.{}", if format == Format::Html { "html" } else { "txt" }));
        std::fs::write(&file, note_in(format, parts)).map_err(|e| Error::io(file.display(), e))?;
    }
    tracing::info!("wrote {} into {}", show_count(notes.len(), "note"), folder.display());
    Ok(())
}

pub(super) async fn run(Arguments { by, note, notes, output, mut query, sources }: Arguments) -> Result<()> {
    if (note.is_some() || notes.is_some()) && matches!(output, Format::Json | Format::Csv) {
        return Err(Error::Usage("a note is text or html".into()));
    }
    let advisor = sources.advisor()?;
    // The hours are those that were held, whatever size the next job has.
    query.work = None;
    let decided = sources.decide(&advisor, &mut query, Keeping { jobs: false, hours_by: Some(by) }, |_| ()).await?;
    let shown = advisor.shown(&decided.all, &query)?;
    if let Some(folder) = notes {
        return write_notes(&folder, output, &note::to_owners(&shown, |_| true));
    }
    if let Some(owner) = note {
        let found = note::to_owners(&shown, |name| name == owner).pop();
        let (_, parts) = found.ok_or_else(|| Error::NotFound(format!("{owner:?} held no GPU in the period")))?;
        return output::print(|out| out.write_all(note_in(output, &parts).as_bytes()));
    }
    let usage = Usage { site: decided.site.age(), ..Usage::of(&shown, by, &advisor.prices) };
    match output {
        Format::Table => {
            output::print(|out| usage_table::write(out, &usage).and_then(|()| output::site_age(out, usage.site)))
        }
        Format::Json => output::print_json(&usage),
        Format::Csv => output::print(|out| usage_table::write_csv(out, &usage)),
        Format::Html => output::print(|out| out.write_all(pages::usage::standalone(&usage).0.as_bytes())),
    }
}
