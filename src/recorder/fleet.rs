//! Today's layouts, from one scrape of migtune's series or dcgm-exporter's.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    formats::SourceContext,
    hardware::{Clues, FULL},
    model::site::{Listing, Node, NodeGpu, SiteSource},
    prometheus::{Series, dcgm, names, page::Family},
    telemetry::dcgm_exporter,
    text::bounded,
};

fn own_gpu(series: &[&Series]) -> Option<(String, NodeGpu)> {
    let named = |family: Family| {
        series
            .iter()
            .filter(move |series| series.name() == family.name)
    };
    let info = named(names::GPU_INFO).next()?;
    let instances = named(names::INSTANCE_INFO).unique_by(|series| series.label(&["gpu_instance"]));
    let instances = instances.filter_map(|series| {
        Some((
            series.label(&["profile"])?.to_string(),
            series
                .label(&["placement_start"])
                .and_then(|start| start.parse().ok()),
        ))
    });
    let instances = instances.collect_vec();
    let gpu = NodeGpu {
        index: info.label(&["gpu_index"])?.parse().ok()?,
        model: info.label(&["gpu_model"])?.into(),
        mig_enabled: instances.iter().all(|(profile, _)| profile != FULL),
        busy: named(names::JOB_INFO).any(|job| job.label(&["state"]) != Some("ended")),
        instances: instances
            .into_iter()
            .filter(|(profile, _)| profile != FULL)
            .collect(),
        ..NodeGpu::default()
    };
    Some((info.label(&["exported_node", "node"])?.into(), gpu))
}

fn dcgm_gpu(uuid: &str, series: &[&Series], context: SourceContext) -> Option<(String, NodeGpu)> {
    let board = dcgm_exporter::board(uuid, series);
    let clues = Clues {
        model: context.gpu,
        ..Clues::default()
    };
    // What the catalog lacks keeps its own name, so that a plan can leave it as it is.
    let profile = |name: &str| {
        context
            .catalog
            .resolve(&board.product, name, clues)
            .map_or(bounded(name), |found| found.1.to_string())
    };
    let first = board.instances.iter().find_map(|instance| {
        context
            .catalog
            .resolve(&board.product, &instance.profile, clues)
            .ok()
    });
    let model = first
        .map(|(model, _)| model)
        .or_else(|| context.catalog.model(&board.product, clues).ok());
    let gpu = NodeGpu {
        index: board.index,
        model: model.map_or_else(|| bounded(&board.product), |model| model.to_string()),
        mig_enabled: board.mig_enabled,
        busy: board
            .instances
            .iter()
            .any(|instance| !instance.jobs.is_empty()),
        instances: board
            .instances
            .iter()
            .map(|instance| (profile(&instance.profile), None))
            .filter(|(name, _)| name != FULL)
            .collect(),
        ..NodeGpu::default()
    };
    Some((
        series
            .iter()
            .find_map(|series| dcgm::device(series)?.node)?
            .into(),
        gpu,
    ))
}

/// `at` is when the series were read.
pub(crate) fn listing(series: &[Series], at: i64, context: SourceContext) -> Listing {
    Listing::of(fleet(series, context), SiteSource::Telemetry, Some(at))
}

/// A GPU whose series do not say what or where it is, is left out.
fn fleet(series: &[Series], context: SourceContext) -> Vec<Node> {
    let by_gpu = series
        .iter()
        .filter_map(|series| Some((series.label(&["gpu_uuid", "UUID", "uuid"])?, series)))
        .into_group_map();
    let mut nodes: BTreeMap<String, Vec<NodeGpu>> = BTreeMap::new();
    for (node, gpu) in by_gpu
        .into_iter()
        .filter_map(|(uuid, series)| own_gpu(&series).or_else(|| dcgm_gpu(uuid, &series, context)))
    {
        nodes
            .entry(bounded(node.trim_start_matches('-')))
            .or_default()
            .push(gpu);
    }
    nodes
        .into_iter()
        .map(|(name, gpus)| Node {
            name,
            gpus: gpus.into_iter().sorted_by_key(|gpu| gpu.index).collect(),
            ..Node::default()
        })
        .collect()
}
