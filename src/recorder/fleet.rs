//! Today's layouts, from one scrape of migtune's series or dcgm-exporter's. It must not know of runs, or ask a scheduler.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    formats::SourceContext,
    hardware::{FULL, ModelClues},
    model::{
        site::{Node, NodeGpu, SiteListing, SiteSource},
        snapshot::Board,
    },
    prometheus::{Series, dcgm, names, page::MetricFamily},
    telemetry::dcgm_exporter,
    text::bounded,
};

/// A GPU, and the name that its series give its node.
struct GpuOnNode<'a> {
    node: &'a str,
    gpu: NodeGpu,
}

/// Returns the nodes that series read at the moment `at` show. A GPU is left out unless they say what and where it is.
pub(crate) fn listing(series: &[Series], at: i64, context: SourceContext) -> SiteListing {
    let by_gpu = series
        .iter()
        .filter_map(|series| Some((series.label(&["gpu_uuid", "UUID", "uuid"])?, series)))
        .into_group_map();
    let mut by_node: BTreeMap<String, Vec<NodeGpu>> = BTreeMap::new();
    for (uuid, of_gpu) in by_gpu {
        let found = from_own_series(&of_gpu).or_else(|| from_dcgm_series(uuid, &of_gpu, context));
        if let Some(GpuOnNode { node, gpu }) = found {
            let name = bounded(node.trim_start_matches('-'));
            by_node.entry(name).or_default().push(gpu);
        }
    }
    let nodes = by_node.into_iter().map(|(name, gpus)| Node {
        name,
        gpus: gpus.into_iter().sorted_by_key(|gpu| gpu.index).collect(),
        ..Node::default()
    });
    SiteListing::of(nodes.collect(), SiteSource::Telemetry, Some(at))
}

fn from_own_series<'a>(series: &[&'a Series]) -> Option<GpuOnNode<'a>> {
    let named = |family: MetricFamily| {
        series
            .iter()
            .filter(move |series| series.name() == family.name)
    };
    let info = named(names::GPU_INFO).next()?;
    let mut gpu = NodeGpu {
        index: info.label(&["gpu_index"])?.parse().ok()?,
        model: info.label(&["gpu_model"])?.into(),
        // A GPU with no instance at all has MIG on.
        mig_enabled: true,
        busy: named(names::JOB_INFO).any(|job| job.label(&["state"]) != Some("ended")),
        ..NodeGpu::default()
    };
    for instance in named(names::INSTANCE_INFO).unique_by(|series| series.label(&["gpu_instance"]))
    {
        let start = instance
            .label(&["placement_start"])
            .and_then(|start| start.parse().ok());
        match instance.label(&["profile"]) {
            Some(FULL) => gpu.mig_enabled = false,
            Some(profile) => gpu.instances.push((profile.into(), start)),
            None => {}
        }
    }
    let node = info.label(&["exported_node", "node"])?;
    Some(GpuOnNode { node, gpu })
}

/// A model or a profile that the catalog lacks keeps its own name, so that a plan can leave it as it is.
fn from_dcgm_series<'a>(
    uuid: &str,
    series: &[&'a Series],
    context: SourceContext,
) -> Option<GpuOnNode<'a>> {
    let node = series
        .iter()
        .find_map(|series| dcgm::device(series)?.node)?;
    let board = dcgm_exporter::board(uuid, series);
    let clues = ModelClues {
        model: context.gpu,
        ..ModelClues::default()
    };
    let mut gpu = NodeGpu {
        index: board.index,
        model: model_name(&board, clues, context),
        mig_enabled: board.mig_enabled,
        ..NodeGpu::default()
    };
    for instance in &board.instances {
        gpu.busy |= !instance.jobs.is_empty();
        let profile = match context
            .catalog
            .resolve(&board.product, &instance.profile, clues)
        {
            Ok(resolved) => resolved.profile.to_string(),
            Err(_) => bounded(&instance.profile),
        };
        if profile != FULL {
            gpu.instances.push((profile, None));
        }
    }
    Some(GpuOnNode { node, gpu })
}

/// An instance's profile can tell apart the models that share a product's name, so the profiles are tried first.
fn model_name(board: &Board, clues: ModelClues, context: SourceContext) -> String {
    let catalog = context.catalog;
    for instance in &board.instances {
        if let Ok(resolved) = catalog.resolve(&board.product, &instance.profile, clues) {
            return resolved.model.to_string();
        }
    }
    match catalog.model(&board.product, clues) {
        Ok(model) => model.to_string(),
        Err(_) => bounded(&board.product),
    }
}
