//! Settles which GPU model a listing's devices are, from the names that the site gave them and their node.

use foldhash::HashMap;
use itertools::Itertools;

use crate::{
    formats::SourceContext,
    hardware::{Clues, FULL, Gpu, ProfileName},
    model::site::Devices,
};

const LACKS_MIG: &str = "it is not sized: the catalog has no such GPU with MIG";

pub(crate) const MOST_GPUS_OF_A_NODE: usize = 16;

type Models<'a> = Vec<&'a Gpu>;

fn shared<'a>(a: &[&'a Gpu], b: &[&Gpu]) -> Models<'a> {
    a.iter()
        .copied()
        .filter(|gpu| b.iter().any(|other| other.name == gpu.name))
        .collect()
}

/// Keeps the choices that pass, unless none does.
fn narrow(choices: &mut Models, passes: impl Fn(&Gpu) -> bool) {
    if choices.iter().any(|gpu| passes(gpu)) {
        choices.retain(|gpu| passes(gpu));
    }
}

fn narrow_to(choices: &mut Models, hint: &[&Gpu]) {
    narrow(choices, |gpu| {
        hint.iter().any(|other| other.name == gpu.name)
    });
}

fn narrow_by_profile(choices: &mut Models, profile: &str) {
    narrow(choices, |gpu| gpu.profile(profile).is_some());
    narrow(choices, |gpu| gpu.resolve_profile(profile).is_ok());
}

/// What the operator's `--gpu-type` makes of a name.
fn meant<'a>(name: &'a str, context: SourceContext<'a>) -> &'a str {
    context
        .gpu_types
        .iter()
        .find(|(site, _)| site.eq_ignore_ascii_case(name))
        .map_or(name, |(_, meant)| meant)
}

/// What a type says of the model, and its profile if it is a slice's.
pub(crate) fn meaning<'a>(kind: &'a str, context: SourceContext<'a>) -> (&'a str, Option<String>) {
    let text = meant(kind, context);
    match ProfileName::split(text) {
        Some((stem, profile)) => (meant(stem, context), Some(profile.to_string())),
        None => (
            text,
            ProfileName::parse(kind).map(|profile| profile.to_string()),
        ),
    }
}

/// Whether a type that names no profile still says that it is part of a GPU, as `a100_1g` and `a100_10gb` do.
pub(crate) fn names_a_part(kind: &str, gpu: &Gpu) -> bool {
    let whole_gib = gpu.memory_mib.map_or(0, |mib| mib / 1024);
    let says_so = |word: &str| {
        let size = word
            .strip_suffix("gb")
            .or(word.strip_suffix('g'))
            .and_then(|number| number.parse::<u32>().ok());
        word.ends_with("mig") || size.is_some_and(|size| 3 * size < 2 * whole_gib)
    };
    gpu.has_mig()
        && kind
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .any(says_so)
}

/// Why devices that seem to be whole GPUs may not be. The operator's own word for their type settles it.
fn doubt_of_whole(device: &Listed, gpu: &Gpu, context: SourceContext) -> Option<String> {
    if meant(device.name, context) != device.name || ProfileName::parse(device.name).is_some() {
        return None;
    }
    let cause = if device.count > MOST_GPUS_OF_A_NODE {
        format!("no node has {} whole GPUs", device.count)
    } else if names_a_part(device.name, gpu) {
        "its name may mean a slice".into()
    } else {
        return None;
    };
    if device.name.is_empty() {
        return Some(format!(
            "{cause}; give the slices a type, or list the node in --nodes by hand"
        ));
    }
    Some(format!(
        "{cause}; say which profile it is with --gpu-type {}={}:PROFILE",
        device.name, gpu.name
    ))
}

/// One kind of device on a node.
pub(crate) struct Listed<'a> {
    pub ask: &'a str,
    /// The name that says most of its model and profile.
    pub name: &'a str,
    pub count: usize,
}

/// Remembers what each name could mean, since nodes repeat them.
pub(crate) struct Namer<'a> {
    context: SourceContext<'a>,
    could_mean: HashMap<String, Models<'a>>,
}

impl<'a> Namer<'a> {
    pub fn new(context: SourceContext<'a>) -> Self {
        Self {
            context,
            could_mean: HashMap::default(),
        }
    }

    fn models(&mut self, name: &str) -> Models<'a> {
        let context = self.context;
        self.could_mean
            .entry(name.into())
            .or_insert_with(|| context.catalog.could_mean(meaning(name, context).0))
            .clone()
    }

    /// For a device whose own name has no model: what all of the node's other names allow, or else what any does.
    fn by_hints(&mut self, hints: &[Models<'a>], profile: Option<&str>) -> Models<'a> {
        let by_all = hints.iter().cloned().reduce(|a, b| shared(&a, &b));
        match (by_all, profile) {
            (Some(models), _) if !models.is_empty() => models,
            (Some(_), _) => hints
                .iter()
                .flatten()
                .copied()
                .unique_by(|gpu| &gpu.name)
                .collect(),
            (None, Some(profile)) => {
                let mut models = self.context.catalog.with_profile(profile);
                let declared = self
                    .context
                    .gpu_types
                    .iter()
                    .flat_map(|(kind, _)| self.models(kind))
                    .collect_vec();
                narrow_to(&mut models, &declared);
                models
            }
            (None, None) => Vec::new(),
        }
    }

    fn choices(&mut self, device: &Listed, on_node: &[Listed], hints: &[Models<'a>]) -> Models<'a> {
        let (context, (stem, profile)) = (self.context, meaning(device.name, self.context));
        let mut choices = self.models(device.name);
        if choices.is_empty() && context.catalog.other_model(stem).is_none() {
            choices = self.by_hints(hints, profile.as_deref());
        }
        hints.iter().for_each(|hint| narrow_to(&mut choices, hint));
        let slices = [device]
            .into_iter()
            .chain(on_node)
            .filter_map(|other| meaning(other.name, context).1);
        slices.for_each(|slice| narrow_by_profile(&mut choices, &slice));
        narrow_to(
            &mut choices,
            &context
                .gpu
                .map(|name| self.models(name))
                .unwrap_or_default(),
        );
        narrow(&mut choices, |gpu| gpu.name.eq_ignore_ascii_case(stem));
        if choices.is_empty() && stem.is_empty() {
            context
                .gpu
                .map(|name| self.models(name))
                .unwrap_or_default()
        } else {
            choices
        }
    }

    /// `features` are further names that may tell the node's model.
    pub fn devices(&mut self, on_node: &[Listed], features: &[&str]) -> Vec<Devices> {
        let names = features
            .iter()
            .copied()
            .chain(on_node.iter().map(|device| device.name));
        let hints = names
            .map(|name| self.models(name))
            .filter(|models| !models.is_empty())
            .collect_vec();
        on_node
            .iter()
            .map(|device| self.settled(device, on_node, features, &hints))
            .collect()
    }

    /// A vGPU has a profile only if a slice backs it, or if it has all of its GPU's memory.
    pub fn vgpus(&mut self, ask: &str, product: &str, count: usize) -> Devices {
        let (gpu, profile) = self.context.catalog.vgpu(product);
        let note = Some("it is a vGPU, which is not sized".into());
        Devices {
            ask: ask.into(),
            gpu,
            profile,
            count,
            note,
            ..Devices::default()
        }
    }

    fn settled(
        &mut self,
        device: &Listed,
        on_node: &[Listed],
        features: &[&str],
        hints: &[Models<'a>],
    ) -> Devices {
        let (context, (stem, profile)) = (self.context, meaning(device.name, self.context));
        let profile = profile.unwrap_or(FULL.into());
        let blank = Devices {
            ask: device.ask.into(),
            count: device.count,
            ..Devices::default()
        };
        let choices = self.choices(device, on_node, hints);
        let (gpu, profile, note) = match &choices[..] {
            [gpu] => match (
                gpu.resolve_profile(&profile),
                doubt_of_whole(device, gpu, context),
            ) {
                (_, Some(doubt)) => (Some(gpu.name.to_string()), None, Some(doubt)),
                (Ok(known), None) => (
                    Some(gpu.name.to_string()),
                    Some(known.name.to_string()),
                    clash(gpu, stem, features, context),
                ),
                (Err(cause), None) => (
                    Some(gpu.name.to_string()),
                    None,
                    Some(format!("{cause}, or add it with --catalog")),
                ),
            },
            choices => match context.catalog.other_model(stem) {
                Some(name) => (
                    Some(name.to_string()),
                    Some(profile),
                    Some(LACKS_MIG.into()),
                ),
                None => (None, Some(profile), Some(unsettled(device.name, choices))),
            },
        };
        let is_unsettled = gpu.is_none() || profile.is_none();
        let names_no_model = gpu.is_none() && choices.is_empty();
        Devices {
            gpu,
            profile,
            note,
            is_unsettled,
            names_no_model,
            ..blank
        }
    }
}

/// Where the operator's word for a type is not what the node's own features say.
fn clash(gpu: &Gpu, stem: &str, features: &[&str], context: SourceContext) -> Option<String> {
    context.gpu_types.iter().find(|(_, meant)| meant == stem)?;
    let named = features.iter().filter_map(|feature| {
        context
            .catalog
            .get(&context.catalog.model(feature, Clues::default()).ok()?)
    });
    let other = named
        .map(|model| &model.name)
        .all_equal_value()
        .ok()
        .filter(|model| **model != gpu.name)?;
    Some(format!(
        "--gpu-type makes it {}, but some of its nodes' features say {other}",
        gpu.name
    ))
}

fn unsettled(name: &str, choices: &[&Gpu]) -> String {
    const MOST_NAMED: usize = 6;
    let could_be = match choices.len() {
        1..=MOST_NAMED => format!(
            "it could be {}",
            choices.iter().map(|gpu| &gpu.name).join(" or ")
        ),
        _ => "its GPU model is not known".into(),
    };
    let flag = if name.is_empty() {
        "--gpu MODEL".into()
    } else {
        format!("--gpu-type {name}=MODEL")
    };
    format!("{could_be}; say which with {flag}")
}

/// The types that `--gpu-type` gives to whole GPUs, with their models. It refuses a model or a profile that is not known.
pub(crate) fn whole_types(context: SourceContext) -> Result<Vec<(String, String)>, String> {
    let mut whole = Vec::new();
    for (kind, text) in context.gpu_types {
        let (name, profile) = ProfileName::split(text)
            .map_or((text.as_str(), None), |(stem, profile)| {
                (stem, Some(profile))
            });
        let profile = profile.map(|profile| profile.to_string());
        let models = if name.is_empty() {
            context.catalog.with_profile(text)
        } else {
            context.catalog.could_mean(name)
        };
        match (&models[..], profile) {
            ([], _) if context.catalog.other_model(name).is_none() => {
                return Err(format!(
                    "{kind}={text}: no such GPU model is known; see --catalog"
                ));
            }
            ([_, ..], Some(profile)) => {
                let each = models
                    .iter()
                    .map(|gpu| gpu.resolve_profile(&profile).map(drop));
                each.reduce(Result::or)
                    .transpose()
                    .map_err(|cause| format!("{kind}={text}: {cause}"))?;
            }
            _ => whole.push((
                kind.clone(),
                context
                    .catalog
                    .model(text, Clues::default())
                    .map_err(|cause| format!("{kind}={text}: {cause}"))?
                    .to_string(),
            )),
        }
    }
    Ok(whole)
}
