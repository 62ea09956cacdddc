//! Tells which GPU model and profile a job in sacct's records had. Its GRES type alone often does not say.

use std::collections::hash_map::Entry;

use arcstr::ArcStr;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::{
    formats::SourceContext,
    hardware::{Clues, FULL, ProfileName, UNKNOWN},
    model::{
        Run,
        policy::Mark,
        site::{Devices, Node},
    },
    schedulers::site::models::{meaning, names_a_part},
};

/// A GPU model and a profile.
type Device = (ArcStr, ArcStr);

/// The model and profile of a GRES type, which a site may name as it likes.
fn device(kind: &str, context: SourceContext) -> Result<Device, String> {
    let (model, profile) = meaning(kind, context);
    let only_model = || {
        let has_it = |name: &&str| {
            context
                .catalog
                .get(name)
                .zip(profile.as_ref())
                .is_some_and(|(gpu, it)| gpu.resolve_profile(it).is_ok())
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
            .filter(|name| profile.is_none() || has_it(name))
            .all_equal_value()
            .ok()
    };
    let of_site = || {
        if model.is_empty() {
            only_model()
        } else {
            only_listed(model, context)
        }
    };
    let clues = Clues {
        model: context.gpu.or_else(of_site),
        ..Clues::default()
    };
    let first_word = model.split(['_', '-']).next().unwrap_or(model);
    let meant = context.catalog.could_mean(first_word);
    let is_a_part = !meant.is_empty() && meant.iter().all(|gpu| names_a_part(model, gpu));
    let unnamed = if is_a_part { UNKNOWN } else { FULL };
    context
        .catalog
        .resolve(model, profile.as_deref().unwrap_or(unnamed), clues)
        .map_err(|cause| match model {
            "" => format!(
                "{cause} (the job's GRES names no model), or the site's listing with --nodes"
            ),
            _ => {
                format!("{cause}, or say what this site's type means with --gpu-type {model}=MODEL")
            }
        })
}

/// The one model that a name such as `a100` can mean, if the listing settles every offer's model.
fn only_listed<'a>(name: &str, context: SourceContext<'a>) -> Option<&'a str> {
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

/// The first host of each part of such a list. The hosts of one range are taken to be alike.
fn first_hosts(list: &str) -> impl Iterator<Item = String> {
    let mut is_in_range = false;
    let ends_a_part = move |c| {
        is_in_range = c == '[' || (is_in_range && c != ']');
        c == ',' && !is_in_range
    };
    list.split(ends_a_part).map(first_host)
}

/// Where no listing has a node, its other jobs show whether it has slices. An untyped job there that did no work on a
/// whole GPU has an unknown size.
pub(super) fn doubt_untyped_beside_slices(runs: &mut [Run], context: SourceContext) {
    let on_slices = runs
        .iter()
        .filter(|run| ProfileName::parse(&run.profile).is_some());
    let is_unlisted = |node: &ArcStr| context.site.is_none_or(|site| site.node(node).is_none());
    let cut: HashSet<_> = on_slices
        .filter_map(|run| run.node.clone())
        .filter(is_unlisted)
        .collect();
    for run in runs
        .iter_mut()
        .filter(|run| run.profile == FULL && run.gres_type.is_none())
    {
        let shows_work = run.gr_engine_active.get() > Some(0.0);
        if !shows_work && run.node.as_ref().is_some_and(|node| cut.contains(node)) {
            run.profile = UNKNOWN.into();
        }
    }
}

/// What a job's record says of its device.
pub(super) struct DeviceClues<'a> {
    /// The GRES type. It is empty if the job named none, or if accounting does not track that type.
    pub kind: &'a str,
    pub node_list: Option<&'a str>,
    pub partition: Option<&'a str>,
    pub mark: Option<Mark<'a>>,
    /// The device's memory, where jobstats saw it.
    pub total_mib: Option<f64>,
}

impl DeviceClues<'_> {
    /// Empty for a node that is not in the listing.
    fn on_its_node<'a>(&self, context: SourceContext<'a>) -> &'a [Devices] {
        let node = context
            .site
            .zip(self.node_list)
            .and_then(|(site, list)| site.node(&first_host(list)));
        node.map_or(&[], |node| &node.devices)
    }

    fn had_memory(&self, mib: u32) -> bool {
        self.total_mib
            .is_some_and(|total| (total / f64::from(mib) - 1.0).abs() < 0.05)
    }

    /// None unless the listing has them all.
    fn nodes<'a>(&self, context: SourceContext<'a>) -> Option<Vec<&'a Node>> {
        first_hosts(self.node_list?)
            .map(|host| context.site?.node(&host))
            .collect()
    }

    /// Whether the listing leaves open that its type is a slice's.
    fn has_unsettled_type(&self, context: SourceContext) -> bool {
        let is_it = |devices: &&Devices| devices.ask.eq_ignore_ascii_case(self.kind);
        let is_left_open = |devices: &Devices| devices.is_unsettled && devices.may_be_slices();
        self.on_its_node(context)
            .iter()
            .filter(is_it)
            .any(is_left_open)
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
    node.devices.iter().any(Devices::may_be_slices)
}

/// Remembers the answers that many jobs share.
#[derive(Default)]
pub(super) struct KnownTypes {
    /// What each type has meant, by the model that a job's mark or node gave.
    meanings: HashMap<(String, Option<String>), Device>,
    /// Whether each partition may have slices.
    partitions: HashMap<Option<String>, bool>,
}

impl KnownTypes {
    pub fn device(
        &mut self,
        clues: &DeviceClues,
        context: SourceContext,
    ) -> Result<Device, String> {
        let (model, profile) = self.meaning_of_type(clues, context)?;
        if clues.kind.is_empty() {
            let profile = self.untyped_profile(clues, &model, context);
            return Ok((model, profile));
        }
        if profile == FULL && clues.has_unsettled_type(context) {
            return Ok((model, UNKNOWN.into()));
        }
        Ok((model, profile))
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
        if let Some(marked) = gpu
            .zip(clues.mark)
            .and_then(|(gpu, mark)| gpu.profile(mark.profile()))
        {
            return marked.name.clone();
        }
        let had_whole_gpu = gpu
            .and_then(|gpu| gpu.memory_mib)
            .is_some_and(|mib| clues.had_memory(mib));
        if had_whole_gpu || !self.could_have_had_a_slice(clues, context) {
            FULL.into()
        } else {
            UNKNOWN.into()
        }
    }

    /// A job's node says what its type is there. A node that has since been cut anew still tells the model.
    /// For a node that is gone, the type means what it does on the others.
    fn meaning_of_type(
        &mut self,
        clues: &DeviceClues,
        context: SourceContext,
    ) -> Result<Device, String> {
        let kind = clues.kind;
        let devices = clues.on_its_node(context);
        let is_it = |devices: &&Devices| kind.is_empty() || devices.ask.eq_ignore_ascii_case(kind);
        if let Ok(Devices {
            gpu: Some(gpu),
            profile: Some(profile),
            ..
        }) = devices.iter().filter(is_it).exactly_one()
        {
            return Ok((gpu.into(), profile.into()));
        }
        let of_node = devices
            .iter()
            .filter_map(|devices| devices.gpu.as_deref())
            .all_equal_value()
            .ok();
        let offers = context.site.iter().flat_map(|site| site.offers.iter());
        let of_type = || {
            let alike =
                offers.filter(|offer| !kind.is_empty() && offer.ask.eq_ignore_ascii_case(kind));
            alike
                .map(|offer| offer.gpu.as_deref())
                .all_equal_value()
                .ok()
                .flatten()
        };
        let by_memory = || {
            clues.total_mib?;
            let models = context
                .catalog
                .could_mean(meaning(kind, context).0)
                .into_iter();
            let alike =
                models.filter(|gpu| gpu.memory_mib.is_some_and(|mib| clues.had_memory(mib)));
            Some(alike.exactly_one().ok()?.name.as_str())
        };
        let of_mark = clues.mark.map(|mark| mark.gpu());
        let gpu = of_mark
            .or(of_node)
            .or(context.gpu)
            .or_else(of_type)
            .or_else(by_memory);
        match self.meanings.entry((kind.into(), gpu.map(String::from))) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => Ok(new
                .insert(device(kind, SourceContext { gpu, ..context })?)
                .clone()),
        }
    }
}
