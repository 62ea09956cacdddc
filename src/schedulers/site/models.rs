//! Settles which GPU model a listing's devices are, from the names that the site gave them and their node.
//!
//! It sees only those names, the catalog and the operator's flags, and not which scheduler listed them.

use arcstr::ArcStr;
use foldhash::HashMap;
use itertools::Itertools;

use crate::{
    formats::SourceContext,
    hardware::VgpuBacking,
    hardware::{FULL, Gpu, ModelClues, ProfileName},
    model::site::{DeviceGroup, SettlingFlag},
};

const LACKS_MIG: &str = "it is not sized: the catalog has no such GPU with MIG";

/// Devices that could be more models than this are said to be of an unknown one.
const MOST_MODELS_NAMED: usize = 6;

pub(crate) const MOST_GPUS_OF_A_NODE: usize = 16;

/// The GPU models that a name could mean.
type PossibleModels<'a> = Vec<&'a Gpu>;

fn is_among(gpu: &Gpu, models: &[&Gpu]) -> bool {
    models.iter().any(|other| other.name == gpu.name)
}

/// Keeps the choices that pass. If none passes, all stay: a clue that fits nothing is ignored.
fn narrow(choices: &mut PossibleModels, passes: impl Fn(&Gpu) -> bool) {
    if choices.iter().any(|gpu| passes(gpu)) {
        choices.retain(|gpu| passes(gpu));
    }
}

fn narrow_to(choices: &mut PossibleModels, hint: &[&Gpu]) {
    narrow(choices, |gpu| is_among(gpu, hint));
}

/// Prefers the models that have a profile of exactly this name, and then those on which the name means any.
fn narrow_by_profile(choices: &mut PossibleModels, profile: &str) {
    narrow(choices, |gpu| gpu.profile(profile).is_some());
    narrow(choices, |gpu| gpu.resolve_profile(profile).is_ok());
}

/// Returns what the operator's `--gpu-type` says a name means, or the name itself if no such flag has it.
fn declared_as<'a>(name: &'a str, context: SourceContext<'a>) -> &'a str {
    context
        .gpu_types
        .iter()
        .find(|(site_type, _)| site_type.eq_ignore_ascii_case(name))
        .map_or(name, |(_, meant)| meant)
}

/// What a device's name, such as the GRES type `a100_1g.10gb`, says once `--gpu-type` is applied.
pub(crate) struct DeviceName<'a> {
    /// The part that stands for the GPU model. It may be empty, or a word of the site's own.
    pub model: &'a str,
    /// None if the name has no slice's profile in it.
    pub profile: Option<String>,
}

impl<'a> DeviceName<'a> {
    pub fn parse(name: &'a str, context: SourceContext<'a>) -> Self {
        let declared = declared_as(name, context);
        match ProfileName::split(declared) {
            Some((stem, profile)) => Self {
                model: declared_as(stem, context),
                profile: Some(profile.to_string()),
            },
            // The operator may have declared only the model of a type whose own name has the profile.
            None => Self {
                model: declared,
                profile: ProfileName::parse(name).map(|profile| profile.to_string()),
            },
        }
    }
}

/// Whether a type that names no profile still says that it is part of a GPU, as `a100_1g` and `a100_10gb` do.
pub(crate) fn names_a_part(name: &str, gpu: &Gpu) -> bool {
    gpu.has_mig()
        && name
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| word.ends_with("mig") || is_size_of_a_part(word, gpu))
}

/// Whether a word such as `10gb` is under two thirds of the GPU's memory. False if that memory is unknown.
fn is_size_of_a_part(word: &str, gpu: &Gpu) -> bool {
    let Some(whole_mib) = gpu.memory_mib else {
        return false;
    };
    let Some(number) = word.strip_suffix("gb").or(word.strip_suffix('g')) else {
        return false;
    };
    let whole_gib = u64::from(whole_mib / 1024);
    number
        .parse::<u32>()
        .is_ok_and(|gib| 3 * u64::from(gib) < 2 * whole_gib)
}

/// Whether a type is a word of the site's own, such as `small`, on a node that shows signs of being cut: it has slices
/// that are not named after that word, or as many such devices as GPUs full of the smallest slices would give.
fn is_own_word_among_slices(
    device: &ListedDevices,
    on_node: &[ListedDevices],
    gpu: &Gpu,
    context: SourceContext,
) -> bool {
    const MOST_SLICES_OF_A_GPU: usize = 7;
    let word = device.name.to_lowercase();
    if word.is_empty() || !gpu.has_mig() {
        return false;
    }
    let is_unrelated_slice = |other: &ListedDevices| {
        DeviceName::parse(other.name, context).profile.is_some()
            && !other.name.to_lowercase().contains(&word)
    };
    let may_be_cut =
        on_node.iter().any(is_unrelated_slice) || device.count.is_multiple_of(MOST_SLICES_OF_A_GPU);
    may_be_cut && context.catalog.could_mean(&word).is_empty()
}

/// Says why devices that seem to be whole GPUs may not be. None if nothing suggests that, if their name has a profile,
/// or if the operator has declared their type.
fn doubt_of_whole(
    device: &ListedDevices,
    on_node: &[ListedDevices],
    gpu: &Gpu,
    context: SourceContext,
) -> Option<String> {
    let is_declared = declared_as(device.name, context) != device.name;
    if is_declared || ProfileName::parse(device.name).is_some() {
        return None;
    }
    let cause = if device.count > MOST_GPUS_OF_A_NODE {
        format!("no node has {} whole GPUs", device.count)
    } else if names_a_part(device.name, gpu) {
        "its name may mean a slice".into()
    } else if is_own_word_among_slices(device, on_node, gpu, context) {
        "its name gives no size, and its node may be cut".into()
    } else {
        return None;
    };
    if device.name.is_empty() {
        return Some(format!(
            "{cause}; give the slices a type, or list the node in --nodes by hand"
        ));
    }
    Some(format!(
        "{cause}; say which profile it is with --gpu-type {}={}:PROFILE, or leave the profile out for a whole GPU",
        device.name, gpu.name
    ))
}

/// One kind of device on a node, as its scheduler lists it.
pub(crate) struct ListedDevices<'a> {
    /// The GRES type, the resource or the device class that a job asks for.
    pub ask: &'a str,
    /// The name that says most of the devices' model and profile.
    pub name: &'a str,
    pub count: usize,
}

/// Settles the model and the profile of listed devices. It remembers what each name could mean, since nodes repeat them.
pub(crate) struct DeviceResolver<'a> {
    context: SourceContext<'a>,
    could_mean: HashMap<String, PossibleModels<'a>>,
}

impl<'a> DeviceResolver<'a> {
    pub fn new(context: SourceContext<'a>) -> Self {
        Self {
            context,
            could_mean: HashMap::default(),
        }
    }

    /// Settles each kind of device on one node. `features` are further names that may tell the node's model.
    pub fn devices(&mut self, on_node: &[ListedDevices], features: &[&str]) -> Vec<DeviceGroup> {
        let device_names = on_node.iter().map(|device| device.name);
        let names = features.iter().copied().chain(device_names);
        let hints = names
            .map(|name| self.models_named(name))
            .filter(|models| !models.is_empty())
            .collect_vec();
        on_node
            .iter()
            .map(|device| {
                let choices = self.choices(device, on_node, &hints);
                settle(device, on_node, &choices, features, self.context)
            })
            .collect()
    }

    /// Whether the catalog has slices for the devices' GPU model. False if the model is not known.
    pub fn has_mig(&self, devices: &DeviceGroup) -> bool {
        let gpu = devices
            .gpu
            .as_deref()
            .and_then(|model| self.context.catalog.get(model));
        gpu.is_some_and(Gpu::has_mig)
    }

    /// Settles one kind of device by its own name, with no hints from the rest of its node.
    pub fn lone_devices(&mut self, listed: ListedDevices) -> DeviceGroup {
        self.devices(&[listed], &[]).pop().unwrap_or_default()
    }

    /// A vGPU has a profile only if a slice backs it, or if it has all of its GPU's memory.
    pub fn vgpus(&mut self, ask: &str, product: &str, count: usize) -> DeviceGroup {
        let VgpuBacking {
            model: gpu,
            profile,
        } = self.context.catalog.vgpu(product);
        let note = Some("it is a vGPU, which is not sized".into());
        DeviceGroup {
            ask: ask.into(),
            gpu,
            profile,
            count,
            note,
            ..DeviceGroup::default()
        }
    }

    fn models_named(&mut self, name: &str) -> PossibleModels<'a> {
        let context = self.context;
        self.could_mean
            .entry(name.into())
            .or_insert_with(|| {
                context
                    .catalog
                    .could_mean(DeviceName::parse(name, context).model)
            })
            .clone()
    }

    /// Returns the models that have a profile, preferring those that the operator has declared a type for.
    fn models_with_profile(&mut self, profile: &str) -> PossibleModels<'a> {
        let context = self.context;
        let declared = context
            .gpu_types
            .iter()
            .flat_map(|(site_type, _)| self.models_named(site_type))
            .collect_vec();
        let mut models = context.catalog.with_profile(profile);
        narrow_to(&mut models, &declared);
        models
    }

    /// Returns the models that a device could be. Each of `hints` is what one name on its node could mean.
    fn choices(
        &mut self,
        device: &ListedDevices,
        on_node: &[ListedDevices],
        hints: &[PossibleModels<'a>],
    ) -> PossibleModels<'a> {
        let context = self.context;
        let name = DeviceName::parse(device.name, context);
        let mut choices = self.models_named(device.name);
        let names_no_model =
            choices.is_empty() && context.catalog.other_model(name.model).is_none();
        if names_no_model {
            if !hints.is_empty() {
                choices = allowed_by_hints(hints);
            } else if let Some(profile) = &name.profile {
                choices = self.models_with_profile(profile);
            }
        }

        // The clues narrow the choices in turn, so an earlier one outranks a later one.
        for hint in hints {
            narrow_to(&mut choices, hint);
        }
        for listed in [device].into_iter().chain(on_node) {
            if let Some(profile) = DeviceName::parse(listed.name, context).profile {
                narrow_by_profile(&mut choices, &profile);
            }
        }
        let by_gpu_flag = match context.gpu {
            Some(model) => self.models_named(model),
            None => Vec::new(),
        };
        narrow_to(&mut choices, &by_gpu_flag);
        narrow(&mut choices, |gpu| {
            gpu.name.eq_ignore_ascii_case(name.model)
        });

        if choices.is_empty() && name.model.is_empty() {
            return by_gpu_flag;
        }
        choices
    }
}

/// Returns the models that all hints allow. Where the hints disagree, it returns those that any hint allows.
fn allowed_by_hints<'a>(hints: &[PossibleModels<'a>]) -> PossibleModels<'a> {
    let by_any = hints.iter().flatten().copied().unique_by(|gpu| &gpu.name);
    let by_all = by_any
        .clone()
        .filter(|gpu| hints.iter().all(|hint| is_among(gpu, hint)))
        .collect_vec();
    if by_all.is_empty() {
        by_any.collect()
    } else {
        by_all
    }
}

/// Gives devices their model and profile. What `choices` leaves open stays None, with a note that says what settles it.
fn settle(
    device: &ListedDevices,
    on_node: &[ListedDevices],
    choices: &[&Gpu],
    features: &[&str],
    context: SourceContext,
) -> DeviceGroup {
    let name = DeviceName::parse(device.name, context);
    let profile = name.profile.clone().unwrap_or(FULL.into());
    let mut devices = DeviceGroup {
        ask: device.ask.into(),
        count: device.count,
        ..DeviceGroup::default()
    };
    if let [gpu] = choices {
        devices.gpu = Some(gpu.name.to_string());
        match settled_profile(device, on_node, &profile, gpu, context) {
            Ok(profile) => {
                devices.profile = Some(profile);
                devices.note = clash_with_features(gpu, name.model, features, context);
            }
            Err(note) => {
                devices.note = Some(note);
                devices.settled_by = flag_for_profile(device.name, gpu);
            }
        }
    } else if let Some(outside_catalog) = model_outside_catalog(&name, choices, context) {
        devices.gpu = Some(outside_catalog.to_string());
        devices.profile = Some(profile);
        devices.note = Some(LACKS_MIG.into());
    } else {
        devices.profile = Some(profile);
        let flag = flag_for_model(device.name, choices);
        devices.note = Some(ask_for_model(&flag));
        devices.settled_by = Some(Box::new(flag));
        devices.names_no_model = choices.is_empty();
    }
    devices.is_unsettled = devices.gpu.is_none() || devices.profile.is_none();
    devices
}

/// Returns the catalog's name for the profile of devices whose model is known, or a note on why that is not settled.
fn settled_profile(
    device: &ListedDevices,
    on_node: &[ListedDevices],
    profile: &str,
    gpu: &Gpu,
    context: SourceContext,
) -> Result<String, String> {
    if let Some(doubt) = doubt_of_whole(device, on_node, gpu, context) {
        return Err(doubt);
    }
    match gpu.resolve_profile(profile) {
        Ok(known) => Ok(known.name.to_string()),
        Err(cause) => Err(format!("{cause}, or add it with --catalog")),
    }
}

/// Returns a note if `--gpu-type` gave the model, and the node's own features agree on another.
fn clash_with_features(
    gpu: &Gpu,
    model_in_name: &str,
    features: &[&str],
    context: SourceContext,
) -> Option<String> {
    let is_declared = context
        .gpu_types
        .iter()
        .any(|(_, meant)| meant == model_in_name);
    if !is_declared {
        return None;
    }
    let catalog = context.catalog;
    let by_features = features
        .iter()
        .filter_map(|feature| catalog.get(&catalog.model(feature, ModelClues::default()).ok()?))
        .map(|model| &model.name)
        .all_equal_value()
        .ok()?;
    if *by_features == gpu.name {
        return None;
    }
    Some(format!(
        "--gpu-type makes it {}, but some of its nodes' features say {by_features}",
        gpu.name
    ))
}

/// Returns the name of a GPU that the catalog lacks, if the devices' name says that they are one. For untyped GPUs of
/// which nothing else is known, `--gpu` may say so.
fn model_outside_catalog(
    name: &DeviceName,
    choices: &[&Gpu],
    context: SourceContext,
) -> Option<ArcStr> {
    if name.model.is_empty() && choices.is_empty() {
        return context.catalog.other_model(context.gpu?);
    }
    context.catalog.other_model(name.model)
}

/// Returns the flag that says which of `choices` the devices of this name are.
fn flag_for_model(name: &str, choices: &[&Gpu]) -> SettlingFlag {
    let mut flag = SettlingFlag {
        device_name: name.into(),
        choices: Vec::new(),
    };
    if choices.len() <= MOST_MODELS_NAMED {
        flag.choices
            .extend(choices.iter().map(|gpu| gpu.name.to_string()));
    }
    flag
}

/// Returns the flag that says which profile of `gpu` the devices of this name are. None for untyped devices.
fn flag_for_profile(name: &str, gpu: &Gpu) -> Option<Box<SettlingFlag>> {
    if name.is_empty() {
        return None;
    }
    let slices = gpu
        .profiles
        .iter()
        .filter(|profile| profile.is_plain() && profile.name != FULL);
    Some(Box::new(SettlingFlag {
        device_name: name.into(),
        choices: slices
            .map(|profile| format!("{}:{}", gpu.name, profile.name))
            .chain([gpu.name.to_string()])
            .collect(),
    }))
}

/// Returns the note for devices whose model is open: what it could be, and the flag that says which.
fn ask_for_model(flag: &SettlingFlag) -> String {
    let say_which = format!("say which with --{} {}", flag.name(), flag.value("MODEL"));
    if !flag.choices.is_empty() {
        return format!("it could be {}; {say_which}", flag.choices.join(" or "));
    }
    // A site's own word, such as `small`, may as well be a slice.
    let may_be_a_slice =
        !flag.device_name.is_empty() && ProfileName::parse(&flag.device_name).is_none();
    if may_be_a_slice {
        return format!(
            "its GPU model is not known; {say_which}, or with MODEL:PROFILE if it is a slice"
        );
    }
    format!("its GPU model is not known; {say_which}")
}

/// Returns the types that `--gpu-type` gives to whole GPUs, with their models. An unknown model or profile is an error.
pub(crate) fn whole_types(context: SourceContext) -> Result<Vec<(String, String)>, String> {
    let mut whole = Vec::new();
    for (site_type, meant) in context.gpu_types {
        let model = whole_gpu_meant(meant, context)
            .map_err(|cause| format!("{site_type}={meant}: {cause}"))?;
        if let Some(model) = model {
            whole.push((site_type.clone(), model));
        }
    }
    Ok(whole)
}

/// Checks the value of one `--gpu-type`. Returns its model if it means a whole GPU, and None if it means a slice.
pub(crate) fn whole_gpu_meant(
    meant: &str,
    context: SourceContext,
) -> Result<Option<String>, String> {
    let catalog = context.catalog;
    let (name, profile) = match ProfileName::split(meant) {
        Some((stem, profile)) => (stem, Some(profile.to_string())),
        None => (meant, None),
    };
    let models = if name.is_empty() {
        catalog.with_profile(meant)
    } else {
        catalog.could_mean(name)
    };
    if models.is_empty() && catalog.other_model(name).is_none() {
        return Err("no such GPU model is known; see --catalog".into());
    }
    if let Some(profile) = profile
        && let Some((last, others)) = models.split_last()
    {
        // One model with the profile is enough. If none has it, the last one says why.
        if !others
            .iter()
            .any(|gpu| gpu.resolve_profile(&profile).is_ok())
        {
            last.resolve_profile(&profile)?;
        }
        return Ok(None);
    }
    let model = catalog
        .model(meant, ModelClues::default())
        .map_err(|cause| cause.to_string())?;
    Ok(Some(model.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::Catalog;

    #[test]
    fn a_huge_size_in_a_type_is_not_that_of_a_part() {
        let catalog = Catalog::embedded();
        let gpu = catalog.get("A100-40GB").unwrap();
        assert!(names_a_part("a100_10gb", gpu));
        assert!(!names_a_part("a100_40gb", gpu));
        assert!(!names_a_part("a100_2000000000g", gpu));
        // Three times this size is 2 in 32 bits.
        assert!(!names_a_part("a100_1431655766g", gpu));
    }
}
