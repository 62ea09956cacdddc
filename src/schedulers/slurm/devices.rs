//! Tells which GPU model and profile a job in sacct's records had. Its GRES type alone often does not say.
//!
//! It is given the clues, and knows nothing of sacct's columns.

use arcstr::ArcStr;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::{
    formats::SourceContext,
    hardware::ProfileOfModel,
    hardware::{FULL, Gpu, ModelClues, ProfileName, UNKNOWN},
    model::{
        Run,
        policy::PolicyMark,
        site::{DeviceGroup, Node},
    },
    schedulers::site::models::{DeviceName, names_a_part},
};

/// A device is taken for a whole GPU if its memory is nearer to that GPU's than this share of it.
const MEMORY_TOLERANCE: f64 = 0.05;

/// Returns the model and profile of a GRES type, which a site may name as it likes.
fn resolve_type(gres_type: &str, context: SourceContext) -> Result<ProfileOfModel, String> {
    let name = DeviceName::parse(gres_type, context);
    let clues = ModelClues {
        model: context.gpu.or_else(|| sites_only_model(&name, context)),
        ..ModelClues::default()
    };
    let profile = match &name.profile {
        Some(profile) => profile,
        None if may_name_a_slice(name.model, context) => UNKNOWN,
        None => FULL,
    };
    match context.catalog.resolve(name.model, profile, clues) {
        Ok(device) => Ok(device),
        Err(_) if name.model.is_empty() && !gres_type.is_empty() && clues.model.is_none() => {
            Err(format!(
                "the type {gres_type:?} names no GPU model; say which it means with --gpu-type {gres_type}=MODEL, \
                 or give --gpu or a listing that settles it with --nodes"
            ))
        }
        Err(cause) if name.model.is_empty() => Err(format!(
            "{cause} (the job's GRES names no model), or the site's listing with --nodes"
        )),
        Err(cause) => Err(format!(
            "{cause}, or say what this site's type means with --gpu-type {}=MODEL",
            name.model
        )),
    }
}

/// Whether a type such as `a100_10gb` is a part of every model that its first word could mean. False if that is none.
fn may_name_a_slice(name: &str, context: SourceContext) -> bool {
    let first_word = name.split(['_', '-']).next().unwrap_or(name);
    let models = context.catalog.could_mean(first_word);
    !models.is_empty() && models.iter().all(|gpu| names_a_part(name, gpu))
}

/// Returns the one model of the site that a type can mean. None if there is none, or if there are several.
fn sites_only_model<'a>(name: &DeviceName, context: SourceContext<'a>) -> Option<&'a str> {
    if name.model.is_empty() {
        only_model_with_profile(name.profile.as_deref(), context)
    } else {
        only_listed_model_named(name.model, context)
    }
}

/// Looks among the models of `--gpu-type` and of the listing. With no profile, all of them count.
fn only_model_with_profile<'a>(
    profile: Option<&str>,
    context: SourceContext<'a>,
) -> Option<&'a str> {
    let has_profile = |model: &&str| {
        let Some(profile) = profile else {
            return true;
        };
        context
            .catalog
            .get(model)
            .is_some_and(|gpu| gpu.resolve_profile(profile).is_ok())
    };
    let declared = context
        .gpu_types
        .iter()
        .flat_map(|(_, meant)| context.catalog.could_mean(meant))
        .map(|gpu| gpu.name.as_str());
    let listed = context
        .site
        .iter()
        .flat_map(|site| site.offers.iter())
        .filter_map(|offer| offer.gpu.as_deref());
    declared
        .chain(listed)
        .filter(has_profile)
        .all_equal_value()
        .ok()
}

/// Looks for a name such as `a100` among the listing's models. None too if any offer's model is not settled.
fn only_listed_model_named<'a>(name: &str, context: SourceContext<'a>) -> Option<&'a str> {
    let listed: Vec<_> = context
        .site?
        .offers
        .iter()
        .map(|offer| offer.gpu.as_deref())
        .collect::<Option<_>>()?;
    let is_meant = |model: &&str| {
        context
            .catalog
            .could_mean(name)
            .into_iter()
            .any(|gpu| gpu.name == **model)
    };
    listed.into_iter().filter(is_meant).all_equal_value().ok()
}

/// The first host of a list such as `gpu[03-05,08],big1`.
fn first_host(list: &str) -> String {
    let is_end = |c| c == ',' || c == '[';
    let (prefix, rest) = list.split_at(list.find(is_end).unwrap_or(list.len()));
    let Some((numbers, suffix)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'))
    else {
        return prefix.into();
    };
    let first = |text: &'_ str, ends: &[char]| text.split(ends).next().unwrap_or("").to_string();
    format!(
        "{prefix}{}{}",
        first(numbers, &[',', '-']),
        first(suffix, &[','])
    )
}

/// The first host of each part of a list of hosts. The hosts of one range are taken to be alike.
fn first_hosts(list: &str) -> impl Iterator<Item = String> {
    let mut is_in_range = false;
    let ends_a_part = move |c| {
        is_in_range = c == '[' || (is_in_range && c != ']');
        c == ',' && !is_in_range
    };
    list.split(ends_a_part).map(first_host)
}

/// Makes the size of an untyped job unknown if its node, which no listing has, gave slices to other jobs. A job that
/// shows work stays on a whole GPU, since Slurm reads no utilisation from a slice.
pub(super) fn doubt_untyped_beside_slices(runs: &mut [Run], context: SourceContext) {
    let is_unlisted = |node: &ArcStr| context.site.is_none_or(|site| site.node(node).is_none());
    let nodes_with_slices: HashSet<_> = runs
        .iter()
        .filter(|run| ProfileName::parse(&run.profile).is_some())
        .filter_map(|run| run.node.clone())
        .filter(is_unlisted)
        .collect();
    for run in runs {
        if run.profile != FULL || run.gres_type.is_some() {
            continue;
        }
        let shows_work = run.gr_engine_active.get().is_some_and(|busy| busy > 0.0);
        if !shows_work
            && run
                .node
                .as_ref()
                .is_some_and(|node| nodes_with_slices.contains(node))
        {
            run.profile = UNKNOWN.into();
        }
    }
}

/// What a job's record says of its device.
pub(super) struct DeviceClues<'a> {
    /// Empty if the job named no type, or if accounting does not track that type.
    pub gres_type: &'a str,
    pub node_list: Option<&'a str>,
    pub partition: Option<&'a str>,
    pub mark: Option<PolicyMark<'a>>,
    /// The device's memory, where jobstats saw it.
    pub total_mib: Option<f64>,
}

impl DeviceClues<'_> {
    /// Returns the devices of the job's first node. There are none for a node that is not in the listing.
    fn devices_on_node<'a>(&self, context: SourceContext<'a>) -> &'a [DeviceGroup] {
        let (Some(site), Some(node_list)) = (context.site, self.node_list) else {
            return &[];
        };
        site.node(&first_host(node_list))
            .map_or(&[], |node| &node.devices)
    }

    /// Whether jobstats saw a device with all of this model's memory. False if either size is unknown.
    fn had_memory_of(&self, gpu: &Gpu) -> bool {
        let (Some(seen_mib), Some(whole_mib)) = (self.total_mib, gpu.memory_mib) else {
            return false;
        };
        (seen_mib / f64::from(whole_mib) - 1.0).abs() < MEMORY_TOLERANCE
    }

    /// Returns the job's nodes. None unless the listing has them all.
    fn nodes<'a>(&self, context: SourceContext<'a>) -> Option<Vec<&'a Node>> {
        first_hosts(self.node_list?)
            .map(|host| context.site?.node(&host))
            .collect()
    }

    fn has_type(&self, gres_type: &str) -> bool {
        self.gres_type.eq_ignore_ascii_case(gres_type)
    }

    /// Whether the listing leaves open that the job's type is a slice's.
    fn has_unsettled_type(&self, context: SourceContext) -> bool {
        self.devices_on_node(context)
            .iter()
            .filter(|devices| self.has_type(&devices.ask))
            .any(|devices| devices.is_unsettled && devices.may_be_slices())
    }

    /// Returns the device on the job's node that has its type, or the node's only kind for an untyped job. None if
    /// there are several or none, or if the listing does not settle it.
    fn only_match(&self, on_node: &[DeviceGroup]) -> Option<ProfileOfModel> {
        let devices = on_node
            .iter()
            .filter(|devices| self.gres_type.is_empty() || self.has_type(&devices.ask))
            .exactly_one()
            .ok()?;
        Some(ProfileOfModel {
            model: devices.gpu.as_ref()?.into(),
            profile: devices.profile.as_ref()?.into(),
        })
    }

    /// The type that says most of the job's model. For an untyped job on a node whose model is not settled, that is the
    /// node's own type, so that `--gpu` cannot pass an `h100` off as another model.
    fn telling_type<'a>(&'a self, on_node: &'a [DeviceGroup]) -> &'a str {
        let is_unsettled = on_node.iter().all(|devices| devices.gpu.is_none());
        match on_node.first() {
            Some(devices) if is_unsettled && self.gres_type.is_empty() => &devices.ask,
            _ => self.gres_type,
        }
    }

    /// Whether the job is untyped, and ran on a node that the site no longer lists. No flag can name such a job's model
    /// without guessing that of others.
    fn is_untyped_on_retired_node(&self, context: SourceContext) -> bool {
        let could_be_listed = context.site.is_some() && self.node_list.is_some();
        self.gres_type.is_empty() && could_be_listed && self.devices_on_node(context).is_empty()
    }

    /// Returns the GPU model by the best clue that tells one. None if no clue does.
    fn likely_model<'a>(
        &'a self,
        on_node: &'a [DeviceGroup],
        context: SourceContext<'a>,
    ) -> Option<&'a str> {
        if let Some(mark) = self.mark {
            return Some(mark.gpu());
        }
        // A node that has since been cut anew still tells the model.
        let mut models_on_node = on_node.iter().filter_map(|devices| devices.gpu.as_deref());
        if let Ok(model) = models_on_node.all_equal_value() {
            return Some(model);
        }
        if let Some(by_gpu_flag) = context.gpu {
            return Some(by_gpu_flag);
        }
        // For a node that is gone, the type means what it does on the others.
        if let Some(model) = self.model_of_type_on_site(context) {
            return Some(model);
        }
        self.model_by_memory(context)
    }

    /// None for an untyped job, and unless all offers of the job's type are settled on one model.
    fn model_of_type_on_site<'a>(&self, context: SourceContext<'a>) -> Option<&'a str> {
        if self.gres_type.is_empty() {
            return None;
        }
        let offers = context.site?.offers.iter();
        let mut models = offers
            .filter(|offer| self.has_type(&offer.ask))
            .map(|offer| offer.gpu.as_deref());
        models.all_equal_value().ok().flatten()
    }

    /// None unless exactly one of the models that the type could mean has the memory that jobstats saw.
    fn model_by_memory<'a>(&self, context: SourceContext<'a>) -> Option<&'a str> {
        // Most jobs have no summary, and are spared the search of the catalog.
        self.total_mib?;
        let name = DeviceName::parse(self.gres_type, context);
        let models = context.catalog.could_mean(name.model).into_iter();
        let gpu = models
            .filter(|gpu| self.had_memory_of(gpu))
            .exactly_one()
            .ok()?;
        Some(&gpu.name)
    }
}

/// Whether any node of a partition may have slices. With no partition, whether any of the site's may.
fn partition_may_have_slices(partition: Option<&str>, context: SourceContext) -> bool {
    let nodes = context.site.iter().flat_map(|site| site.nodes());
    let mut of_partition = nodes
        .filter(|node| partition.is_none_or(|name| node.partitions.iter().any(|own| own == name)));
    of_partition.any(may_have_slices)
}

fn may_have_slices(node: &Node) -> bool {
    node.devices.iter().any(DeviceGroup::may_be_slices)
}

/// Finds each job's device, and remembers the answers that many jobs share.
#[derive(Default)]
pub(super) struct JobDeviceFinder {
    /// What each GRES type means, or why that is unclear, by the type and the job's likely model.
    devices_by_type: HashMap<(String, Option<String>), Result<ProfileOfModel, String>>,
    /// Whether each partition may have slices.
    partitions: HashMap<Option<String>, bool>,
}

impl JobDeviceFinder {
    /// Returns a job's device. Its profile is unknown where the job may have had either a slice or a whole GPU.
    /// Fails if its model is unclear, and a flag can settle that.
    pub fn device(
        &mut self,
        clues: &DeviceClues,
        context: SourceContext,
    ) -> Result<ProfileOfModel, String> {
        let mut device = match self.device_of_type(clues, context) {
            Err(_) if clues.is_untyped_on_retired_node(context) => {
                return Ok(ProfileOfModel::unknown());
            }
            found => found?,
        };
        if clues.gres_type.is_empty() {
            device.profile = self.untyped_profile(clues, &device.model, context);
        } else if device.profile == FULL && clues.has_unsettled_type(context) {
            device.profile = UNKNOWN.into();
        }
        Ok(device)
    }

    /// Whether one of a job's nodes may have slices or, where its nodes are not known, its partition.
    fn could_have_had_a_slice(&mut self, clues: &DeviceClues, context: SourceContext) -> bool {
        if let Some(nodes) = clues.nodes(context) {
            return nodes.into_iter().any(may_have_slices);
        }
        let known = self.partitions.entry(clues.partition.map(String::from));
        *known.or_insert_with(|| partition_may_have_slices(clues.partition, context))
    }

    /// The profile of a job whose record has no type.
    fn untyped_profile(
        &mut self,
        clues: &DeviceClues,
        model: &str,
        context: SourceContext,
    ) -> ArcStr {
        let gpu = context.catalog.get(model);
        if let (Some(gpu), Some(mark)) = (gpu, clues.mark)
            && let Some(marked) = gpu.profile(mark.profile())
        {
            return marked.name.clone();
        }
        let had_whole_gpu = gpu.is_some_and(|gpu| clues.had_memory_of(gpu));
        if had_whole_gpu || !self.could_have_had_a_slice(clues, context) {
            FULL.into()
        } else {
            UNKNOWN.into()
        }
    }

    /// Returns what the job's type is on its node or, if the listing does not say, what the type's name means.
    fn device_of_type(
        &mut self,
        clues: &DeviceClues,
        context: SourceContext,
    ) -> Result<ProfileOfModel, String> {
        let on_node = clues.devices_on_node(context);
        if let Some(device) = clues.only_match(on_node) {
            return Ok(device);
        }
        let gpu = clues.likely_model(on_node, context);
        let gres_type = clues.telling_type(on_node);
        let key = (gres_type.into(), gpu.map(String::from));
        self.devices_by_type
            .entry(key)
            .or_insert_with(|| resolve_type(gres_type, SourceContext { gpu, ..context }))
            .clone()
    }
}
