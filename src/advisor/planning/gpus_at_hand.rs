//! The GPUs that a plan may cut: those of the site, of `--gpus`, or of a proposal. It must not know their future layouts.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use itertools::Itertools;

use super::cautions;
use crate::{
    advisor::{Advisor, PlanQuery},
    error::{Error, Result},
    geometry::{
        self,
        fleet::{self, Fleet},
    },
    hardware::{Catalog, Gpu},
    model::{
        Site,
        display::{show_count, show_some},
        plan::{NodesLeftAlone, Plan},
        site::{self, Node, SiteSource},
    },
    schedulers::{site::back_in_service, slurm::gres::untyped_caution},
    usage::DecidedWorkload,
};

/// What a plan knows of the fleet.
pub(super) struct GpusAtHand<'a> {
    site: &'a Site,
    /// The listed nodes that may be cut. Empty if nodes are listed, but none may be cut. None if nothing is listed,
    /// because there is neither a known site nor a proposal.
    nodes: Option<Cow<'a, [Node]>>,
    /// The number given with `--gpus`, which takes the place of any listed nodes.
    given_count: Option<usize>,
    /// The site's nodes that may not be cut, and why.
    exclusions: &'a [NodesLeftAlone],
}

impl<'a> GpusAtHand<'a> {
    /// Finds the GPUs that a plan may cut. They are the nodes of `fleet`, which must be that of `site`. If the site is
    /// not known, they are the proposal's nodes with MIG off, and with no proposal either, no nodes are listed. Fails
    /// if a nodes file or the proposal is not valid, or the proposal has a GPU that a known fleet lacks.
    pub fn new(
        catalog: &Catalog,
        site: &'a Site,
        fleet: &'a Fleet,
        how: &PlanQuery,
    ) -> Result<Self> {
        if site.listing.source == Some(SiteSource::File) {
            geometry::check(catalog, &fleet.nodes)?;
        }
        let mut nodes = None;
        if site.is_known() {
            nodes = Some(Cow::from(&fleet.nodes));
        }
        if let Some(proposal) = &how.proposal {
            geometry::check(catalog, proposal)?;
            match &nodes {
                Some(listed) => {
                    check_none_is_left_alone(&fleet.exclusions, proposal)?;
                    check_fleet_has_every_gpu(listed, proposal)?;
                    check_cuts_whole_nodes(listed, proposal)?;
                }
                // Without a fleet, a proposal is compared with its own nodes, uncut.
                None => nodes = Some(proposal.iter().map(with_mig_off).collect()),
            }
        }
        Ok(Self {
            site,
            nodes,
            given_count: how.gpus,
            exclusions: &fleet.exclusions,
        })
    }

    /// A sentence for each reason why some nodes may not be cut, without its full stop.
    pub fn notes(&self) -> Vec<String> {
        let note = |NodesLeftAlone { why, nodes }: &NodesLeftAlone| {
            let count = show_count(nodes.len(), "node");
            format!(
                "The plan leaves alone {count} {why}: {}",
                show_some(nodes.iter(), ", ")
            )
        };
        self.exclusions.iter().map(note).collect()
    }

    /// Whether the plan has a fixed set of GPUs to work with. Without one, it says how few would do.
    pub fn are_known(&self) -> bool {
        self.nodes.is_some() || self.given_count.is_some()
    }

    /// Whether nodes are listed, and none has a GPU of `model` that may be cut. False if no nodes are listed.
    pub fn lack_model(&self, model: &str) -> bool {
        let Some(nodes) = &self.nodes else {
            return false;
        };
        let mut gpus = nodes.iter().flat_map(|node| &node.gpus);
        !gpus.any(|gpu| gpu.model == model)
    }

    /// The GPU models of the nodes that may be cut. If there is no such node, those that the site is known to have,
    /// which is none on an unknown site.
    pub fn models(&self) -> Vec<&str> {
        let nodes = self.nodes.as_deref().unwrap_or_default();
        if nodes.is_empty() {
            let devices = self.site.nodes().iter().flat_map(|node| &node.devices);
            return devices
                .filter_map(|devices| devices.gpu.as_deref())
                .unique()
                .collect();
        }
        let gpus = nodes.iter().flat_map(|node| &node.gpus);
        gpus.map(|gpu| gpu.model.as_str()).unique().collect()
    }

    /// Returns the nodes on which to lay out a demand for these GPU `models`. With `--gpus` they are made-up nodes of
    /// one model, and it fails unless `models` has exactly one. Otherwise they are the listed nodes, or None if none
    /// are listed.
    pub fn nodes_to_cut(&self, models: &[&Gpu]) -> Result<Option<Cow<'_, [Node]>>> {
        let Some(count) = self.given_count else {
            return Ok(self.nodes.as_deref().map(Cow::Borrowed));
        };
        let [gpu] = models else {
            let names = models.iter().map(|gpu| &gpu.name).join(" and ");
            return Err(Error::Usage(format!(
                "the demand is for {names}; choose one with --gpu, or list the fleet with --nodes"
            )));
        };
        let nodes = site::uniform(&gpu.name, count, geometry::GPUS_PER_NODE);
        Ok(Some(nodes.into()))
    }

    /// The site as it would be if every profile existed wherever a GPU may be cut, and no node were away.
    ///
    /// If no nodes are listed, the site is taken to have a GPU of each model that `workloads` ran on.
    pub fn site_with_every_profile(
        &self,
        advisor: &Advisor,
        workloads: &[DecidedWorkload],
    ) -> Site {
        let gpu_of = |model: &str| advisor.gpu(model);
        if let Some(nodes) = &self.nodes {
            return fleet::with_every_profile(&back_in_service(self.site), nodes, gpu_of);
        }
        let models = workloads
            .iter()
            .map(|decided| &decided.advice().gpu)
            .unique();
        let one_of_each = models
            .flat_map(|model| site::uniform(model, 1, 1))
            .collect_vec();
        fleet::with_every_profile(self.site, &one_of_each, gpu_of)
    }

    /// Adds to `plan` what is known of the fleet, and which parts of the fleet the plan leaves alone.
    pub fn describe_in(&self, plan: &mut Plan) {
        let site = self.site;
        plan.today_known = site.is_known();
        plan.site = site.age();
        if site.is_known() {
            plan.notes.push(plan.site.origin());
        }
        plan.notes.extend(self.notes());
        plan.left_alone = self.exclusions.to_vec();
        plan.schedulers.extend(site.scheduler.map(String::from));
        fleet::mark_inferred(plan, site);
        plan.cautions.extend(cautions::untyped_jobs(plan));
        if let Some(caution) = untyped_caution(plan) {
            plan.needs_typed_requests = true;
            plan.cautions.push(caution);
        }
    }
}

/// A copy of `node` in which every GPU is whole.
fn with_mig_off(node: &Node) -> Node {
    let mut node = node.clone();
    for gpu in &mut node.gpus {
        gpu.mig_enabled = false;
        gpu.instances.clear();
    }
    node
}

/// Fails if the proposal has a node that no plan may cut.
fn check_none_is_left_alone(exclusions: &[NodesLeftAlone], proposal: &[Node]) -> Result<()> {
    let proposed: BTreeSet<_> = proposal.iter().map(|node| &node.name).collect();
    for NodesLeftAlone { why, nodes } in exclusions {
        if let Some(name) = nodes.iter().find(|name| proposed.contains(name)) {
            return Err(Error::Input(format!(
                "the proposal has node {name:?}, and a plan leaves alone nodes {why}"
            )));
        }
    }
    Ok(())
}

/// Fails if the proposal cuts only some GPUs of a node that must leave its partitions once any is cut.
fn check_cuts_whole_nodes(fleet: &[Node], proposal: &[Node]) -> Result<()> {
    let by_name: BTreeMap<_, _> = fleet.iter().map(|node| (&node.name, node)).collect();
    for proposed in proposal {
        let gpus_cut = proposed.gpus.iter().filter(|gpu| gpu.mig_enabled).count();
        if let Some(node) = by_name.get(&proposed.name)
            && node.slice_partition.is_some()
            && (1..node.gpus.len()).contains(&gpus_cut)
        {
            return Err(Error::Input(format!(
                "the proposal cuts a part of node {:?}, where a job that asks for `gpu:1` could get a slice; \
                 cut all its GPUs, so that it can move to a partition of its own",
                node.name
            )));
        }
    }
    Ok(())
}

/// Fails if the proposal has a GPU that the fleet does not have, on the same node, at the same index, of the same model.
fn check_fleet_has_every_gpu(fleet: &[Node], proposal: &[Node]) -> Result<()> {
    let identities = |nodes: &[Node]| {
        let mut identities = BTreeSet::new();
        for node in nodes {
            for gpu in &node.gpus {
                identities.insert((node.name.clone(), gpu.index, gpu.model.clone()));
            }
        }
        identities
    };
    match identities(proposal).difference(&identities(fleet)).next() {
        Some((node, index, model)) => Err(Error::Input(format!(
            "the proposal has {model} as GPU {index} of node {node:?}, and the fleet does not"
        ))),
        None => Ok(()),
    }
}
