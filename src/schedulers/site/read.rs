//! Reads a listing, in whichever form it has.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    formats::{SourceContext, document, nodes},
    model::site::{Listing, Node, SiteSource},
    schedulers::{
        kubernetes::listing::{self as kubectl, Object},
        slurm::{listing as scontrol, listing_json},
    },
    text,
};

const COMMANDS: &str = "Give what one of these prints:\n  scontrol -a show nodes; scontrol -a show partitions\n  \
    kubectl get nodes -o json\n  kubectl get nodes,resourceslices -o json\n\
    For HTCondor, write migtune's own list of nodes, as docs/site.md shows";
/// A node's Gres or allocatable may say anything.
const MOST_DEVICES_PER_NODE: usize = 4096;
const MOST_DEVICES: usize = 1_400_000;

/// The top of any of the forms in YAML or JSON.
#[derive(Deserialize)]
struct Document {
    kind: Option<Value>,
    nodes: Option<Vec<Value>>,
    partitions: Option<Vec<Value>>,
    sinfo: Option<Vec<Value>>,
}

impl Document {
    fn is_slurms(&self) -> bool {
        let has_gres = self
            .nodes
            .iter()
            .flatten()
            .any(|node| node.get("gres").is_some());
        has_gres || self.partitions.is_some() || self.sinfo.is_some()
    }
}

fn of_documents(text: &str, context: SourceContext) -> Result<Listing, String> {
    let documents: Vec<Document> = document::parse_all(text).map_err(|cause| {
        match text.contains("nodes:") || text.contains("kind") {
            true => format!("{cause}\n{COMMANDS}"),
            false => format!("it is no listing that migtune reads. {COMMANDS}"),
        }
    })?;
    if documents.iter().any(|document| document.kind.is_some()) {
        return kubectl::read(document::parse_all::<Object>(text)?, context);
    }
    if documents.iter().any(Document::is_slurms) {
        let all = |part: fn(&Document) -> &Option<Vec<Value>>| {
            documents
                .iter()
                .filter_map(move |each| part(each).as_ref())
                .flatten()
                .collect_vec()
        };
        return listing_json::read(
            &all(|each| &each.nodes),
            &all(|each| &each.partitions),
            &all(|each| &each.sinfo),
            context,
        );
    }
    if documents.iter().all(|document| document.nodes.is_none()) {
        return Err(format!("it is no listing that migtune reads. {COMMANDS}"));
    }
    let listed: nodes::NodesFile = document::parse(text)?;
    Ok(Listing::of(
        nodes::read(listed.nodes, context.catalog, context.gpu)?,
        SiteSource::File,
        None,
    ))
}

/// The beginning decides, since a YAML document's annotation may quote Slurm's lines.
fn is_from_scontrol(text: &str) -> bool {
    const DOCUMENT_STARTS: [&str; 5] = ["{", "apiVersion:", "items:", "kind:", "nodes:"];
    for line in text.split(['\n', '\r']) {
        if scontrol::starts_record(line) {
            return true;
        }
        if DOCUMENT_STARTS.iter().any(|start| line.starts_with(start)) {
            return false;
        }
    }
    false
}

fn part(text: &str, context: SourceContext) -> Result<Listing, String> {
    if !is_from_scontrol(text) {
        return of_documents(text, context);
    }
    scontrol::read(&scontrol::records(text), context)
        .map_err(|cause| format!("{cause}. {COMMANDS}"))
}

fn check(node: &Node) -> Result<(), String> {
    let name: String = node.name.chars().take(60).collect();
    nodes::check_name(&node.name).map_err(|cause| format!("node {name:?}: {cause}"))?;
    if node
        .devices
        .iter()
        .map(|devices| devices.count)
        .fold(0, usize::saturating_add)
        > MOST_DEVICES_PER_NODE
    {
        return Err(format!(
            "node {name:?} has over {MOST_DEVICES_PER_NODE} devices"
        ));
    }
    Ok(())
}

/// Keeps one record of each node that has GPUs, and refuses a listing without any.
fn finished(mut listing: Listing) -> Result<Listing, String> {
    if listing.nodes.is_empty() && listing.source != Some(SiteSource::File) {
        return Err(format!("it lists no node. {COMMANDS}"));
    }
    listing.nodes = kubectl::joined(listing.nodes);
    listing
        .nodes
        .retain(|node| !(node.devices.is_empty() && node.gpus.is_empty()));
    listing.nodes.iter().try_for_each(check)?;
    match listing
        .nodes
        .iter()
        .flat_map(|node| &node.devices)
        .map(|devices| devices.count)
        .sum::<usize>()
    {
        0 if listing.source != Some(SiteSource::File) => {
            Err(format!("none of its nodes offers a GPU. {COMMANDS}"))
        }
        ..=MOST_DEVICES => Ok(listing),
        _ => Err(format!("it has over {MOST_DEVICES} devices")),
    }
}

/// `seen_at` is in epoch milliseconds.
pub(crate) fn text(text: &str, seen_at: i64, context: SourceContext) -> Result<Listing, String> {
    finished(Listing {
        seen_at: Some(seen_at),
        ..part(text, context)?
    })
}

/// When a file was last written, in epoch milliseconds.
pub(crate) fn written_at(file: &Path) -> Result<i64> {
    let written = std::fs::metadata(file)
        .and_then(|facts| facts.modified())
        .map_err(|e| Error::io(file.display(), e))?;
    Ok(chrono::DateTime::<chrono::Utc>::from(written).timestamp_millis())
}

/// Several files make one listing, which is as old as the oldest.
pub(crate) fn files(files: &[PathBuf], context: SourceContext) -> Result<Listing> {
    let mut listing = Listing::default();
    for file in files {
        let read = part(&text::read(file)?, context)
            .map_err(|cause| Error::Input(format!("{}: {cause}", file.display())))?;
        listing.add(Listing {
            seen_at: Some(written_at(file)?),
            ..read
        });
    }
    let names = files.iter().map(|file| file.display()).join(" and ");
    finished(listing).map_err(|cause| Error::Input(format!("{names}: {cause}")))
}

/// The listing that a history holds, with when it was stored.
pub(crate) fn stored(
    listing: Option<(String, i64)>,
    context: SourceContext,
) -> Result<Option<Listing>> {
    let read = listing
        .map(|(listing, stored_at)| text(&listing, stored_at, context))
        .transpose();
    read.map_err(|cause| Error::Input(format!("the history's listing: {cause}")))
}
