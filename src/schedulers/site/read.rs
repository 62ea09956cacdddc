//! Tells which form a listing has, hands it to that form's reader, and checks the result. It runs no scheduler's command.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    formats::{SourceContext, document, nodes},
    model::site::StoredListing,
    model::site::{Node, SiteListing, SiteSource},
    schedulers::{
        kubernetes::listing::{self as kubectl, KubectlObject},
        slurm::{listing as scontrol, listing_json},
    },
    text,
};

const COMMANDS: &str = "Give what one of these prints:\n  scontrol -a show nodes; scontrol -a show partitions\n  \
    kubectl get nodes -o json\n  kubectl get nodes,resourceslices -o json\n\
    For HTCondor, write migtune's own list of nodes, as docs/site.md shows";
/// A node's Gres or allocatable may claim any number of devices, so the counts are bounded.
const MOST_DEVICES_PER_NODE: usize = 4096;
const MOST_DEVICES: usize = 1_400_000;

/// The top of any of the forms in YAML or JSON.
#[derive(Deserialize)]
struct ListingDocument {
    kind: Option<Value>,
    nodes: Option<Vec<Value>>,
    partitions: Option<Vec<Value>>,
    sinfo: Option<Vec<Value>>,
}

impl ListingDocument {
    fn is_slurms(&self) -> bool {
        let has_gres = self
            .nodes
            .iter()
            .flatten()
            .any(|node| node.get("gres").is_some());
        has_gres || self.partitions.is_some() || self.sinfo.is_some()
    }
}

fn not_a_listing() -> String {
    format!("it is no listing that migtune reads. {COMMANDS}")
}

/// Joins one list, such as `nodes`, over all the documents that have it.
fn entries(
    documents: &[ListingDocument],
    list_of: fn(&ListingDocument) -> &Option<Vec<Value>>,
) -> Vec<&Value> {
    documents
        .iter()
        .filter_map(|document| list_of(document).as_ref())
        .flatten()
        .collect()
}

/// Reads YAML or JSON: kubectl's, Slurm's, or migtune's own list of nodes.
fn parse_documents(text: &str, context: SourceContext) -> Result<SiteListing, String> {
    let documents: Vec<ListingDocument> = document::parse_all(text).map_err(|cause| {
        let looks_like_a_listing = text.contains("nodes:") || text.contains("kind");
        if looks_like_a_listing {
            format!("{cause}\n{COMMANDS}")
        } else {
            not_a_listing()
        }
    })?;
    if documents.iter().any(|document| document.kind.is_some()) {
        return Ok(kubectl::read(
            document::parse_all::<KubectlObject>(text)?,
            context,
        ));
    }
    if documents.iter().any(ListingDocument::is_slurms) {
        return listing_json::read(
            &entries(&documents, |document| &document.nodes),
            &entries(&documents, |document| &document.partitions),
            &entries(&documents, |document| &document.sinfo),
            context,
        );
    }
    if documents.iter().all(|document| document.nodes.is_none()) {
        return Err(not_a_listing());
    }
    let listed: nodes::NodesFile = document::parse(text)?;
    let nodes = nodes::read(listed.nodes, context.catalog, context.gpu)?;
    Ok(SiteListing::of(nodes, SiteSource::File, None))
}

/// The first line that belongs to either form decides, since a YAML document's annotation may quote Slurm's lines.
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

/// Reads one text of any form. The result is not checked, since it may be only a part of the listing.
fn parse(text: &str, context: SourceContext) -> Result<SiteListing, String> {
    if !is_from_scontrol(text) {
        return parse_documents(text, context);
    }
    let listing = scontrol::read(&scontrol::records(text), context)
        .map_err(|cause| format!("{cause}. {COMMANDS}"))?;
    Ok(SiteListing {
        moves_pending_jobs: text.starts_with(scontrol::MOVES_PENDING_JOBS),
        ..listing
    })
}

fn check_node(node: &Node) -> Result<(), String> {
    let name: String = node.name.chars().take(60).collect();
    nodes::check_name(&node.name).map_err(|cause| format!("node {name:?}: {cause}"))?;
    if device_count(node) > MOST_DEVICES_PER_NODE {
        return Err(format!(
            "node {name:?} has over {MOST_DEVICES_PER_NODE} devices"
        ));
    }
    Ok(())
}

fn device_count(node: &Node) -> usize {
    let counts = node.devices.iter().map(|devices| devices.count);
    counts.fold(0, usize::saturating_add)
}

/// Keeps one record of each node that has GPUs. A scheduler's listing without any is refused, while the operator's own
/// list may be empty.
fn checked(mut listing: SiteListing) -> Result<SiteListing, String> {
    let may_be_empty = listing.source == Some(SiteSource::File);
    if listing.nodes.is_empty() && !may_be_empty {
        return Err(format!("it lists no node. {COMMANDS}"));
    }
    listing.nodes = kubectl::joined(listing.nodes);
    listing
        .nodes
        .retain(|node| !node.devices.is_empty() || !node.gpus.is_empty());
    listing.nodes.iter().try_for_each(check_node)?;
    let devices: usize = listing.nodes.iter().map(device_count).sum();
    if devices == 0 && !may_be_empty {
        return Err(format!("none of its nodes offers a GPU. {COMMANDS}"));
    }
    if devices > MOST_DEVICES {
        return Err(format!("it has over {MOST_DEVICES} devices"));
    }
    Ok(listing)
}

/// Reads a whole listing from one text. `seen_at` is in epoch milliseconds.
pub(crate) fn text(
    text: &str,
    seen_at: i64,
    context: SourceContext,
) -> Result<SiteListing, String> {
    checked(SiteListing {
        seen_at: Some(seen_at),
        ..parse(text, context)?
    })
}

/// When a file was last written, in epoch milliseconds.
pub(crate) fn written_at(file: &Path) -> Result<i64> {
    let written = std::fs::metadata(file)
        .and_then(|facts| facts.modified())
        .map_err(|e| Error::io(file.display(), e))?;
    Ok(chrono::DateTime::<chrono::Utc>::from(written).timestamp_millis())
}

/// Reads several files as one listing, which is as old as the oldest file.
pub(crate) fn files(files: &[PathBuf], context: SourceContext) -> Result<SiteListing> {
    let mut listing = SiteListing::default();
    for file in files {
        let read = parse(&text::read(file)?, context)
            .map_err(|cause| Error::Input(format!("{}: {cause}", file.display())))?;
        listing.add(SiteListing {
            seen_at: Some(written_at(file)?),
            ..read
        });
    }
    let names = files.iter().map(|file| file.display()).join(" and ");
    checked(listing).map_err(|cause| Error::Input(format!("{names}: {cause}")))
}

/// Reads the listing that a history holds. None if the history holds none.
pub(crate) fn stored(
    listing: Option<StoredListing>,
    context: SourceContext,
) -> Result<Option<SiteListing>> {
    let Some(stored) = listing else {
        return Ok(None);
    };
    let listing = text(&stored.text, stored.stored_at, context)
        .map_err(|cause| Error::Input(format!("the history's listing: {cause}")))?;
    Ok(Some(listing))
}
