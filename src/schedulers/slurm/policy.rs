//! The Lua module that a site's job_submit.lua calls: a table of advice before the code of `policy.lua`.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{CONVENTIONS, Slurm, gres::gres_type};
use crate::{
    formats::conventions::SiteNames,
    hardware::FULL,
    model::policy::{APPLIED, Entry, Mark, Policy, Slice, Spelling, TRIAL_ONE_IN, TRIED},
    schedulers::{adapter::Adapter, names::stamps_in_lua},
};

/// Lua 5.1 allows a function 262,143 constants, and an entry has up to four of its own.
pub(super) const MOST_ENTRIES: usize = 50_000;

/// A string in which every byte that could mean something to Lua is a number.
fn quoted(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" %$()*+,-./:=?^_".contains(&byte);
    let bytes =
        text.bytes().map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03}") });
    format!("\"{}\"", bytes.format(""))
}

fn spelt<'a>(names: &'a BTreeMap<String, String>, gpu: &str, profile: &str) -> Option<&'a String> {
    names.get(&format!("{gpu}:{profile}")).or(names.get(profile))
}

pub(super) fn keeps_model(gpu: &str, profile: &str, site: &crate::model::Site) -> bool {
    let key = format!("{gpu}:{profile}");
    !site.is_ambiguous(profile) || site.spelling.gres.contains_key(&key) || site.spelling.partitions.contains_key(&key)
}

/// Its name must be one that the conventions and the site's patterns leave as it is, with a stamp or without.
pub(super) fn is_named_at_submission(workload: &str, job_id: Option<&str>, names: &SiteNames) -> bool {
    let Some((user, name)) = workload.split_once('/') else { return false };
    let recorded = |given: &str| names.apply(Slurm.job_named("0", user, given)).workload;
    let is_placeholder = job_id.is_some_and(|id| name == crate::model::workload::placeholder(id));
    !is_placeholder && recorded(name) == workload && recorded(&format!("{name}-20260301")) == workload
}

fn slice(key: &str, slice: &Slice, how: &str, gpu: &str, spelling: &Spelling) -> String {
    let gres = spelt(&spelling.gres, gpu, &slice.profile).unwrap_or(&slice.profile);
    let partition = spelt(&spelling.partitions, gpu, &slice.profile);
    let flags =
        format!("--gres=gpu:{gres}:1{}", partition.map(|name| format!(" --partition={name}")).unwrap_or_default());
    let partition = partition.map_or("nil".into(), |name| quoted(name));
    let [gres, flags, mark] = [gres, &flags, &Mark::text(how, gpu, &slice.profile)].map(|text| quoted(text));
    format!(
        ", {key} = {{gres = {gres}, partition = {partition}, flags = {flags}, bound_s = {}, mark = {mark}}}",
        slice.bound_s
    )
}

fn entry(entry: &Entry, spelling: &Spelling) -> String {
    let word = gres_type(&entry.gpu, FULL);
    let of_model = spelling.whole_types.iter().filter(|(_, model)| *model == entry.gpu);
    let kinds = of_model.map(|(kind, _)| format!("[{}] = true", quoted(&kind.to_lowercase()))).join(", ");
    // A site that has said what its types mean needs no guess from a word of the model's name.
    let word = if kinds.is_empty() { quoted(&word) } else { "nil".into() };
    let slices = [("slice", &entry.slice, APPLIED), ("trial", &entry.trial, TRIED)];
    let slices = slices
        .iter()
        .filter_map(|(key, offered, how)| Some(slice(key, offered.as_ref()?, how, &entry.gpu, spelling)))
        .join("");
    let [workload, mode, message] = [&entry.workload, entry.mode.name(), &entry.message].map(quoted);
    format!("  [{workload}] = {{mode = {mode}, kinds = {{{kinds}}}, word = {word}, message = {message}{slices}}},\n")
}

pub(super) fn write(policy: &Policy, spelling: &Spelling) -> String {
    let stamps = stamps_in_lua().map(|stamp| format!("  \"{stamp}\",\n")).join("");
    let tools = CONVENTIONS
        .in_lua()
        .map(|(field, pattern)| format!("  {{field = \"{field}\", pattern = \"{pattern}\"}},\n"))
        .join("");
    let entries = policy.entries.iter().map(|each| entry(each, spelling)).join("");
    format!(
        "-- Made by `migtune policy`, in mode {}. docs/policy.md says how job_submit.lua calls it.\n\
         local EXPIRES_AT = {}\nlocal TRIAL_ONE_IN = {TRIAL_ONE_IN}\nlocal STAMPS = {{\n{stamps}}}\nlocal TOOLS = {{\n{tools}}}\n\
         local ENTRIES = {{\n{entries}}}\n\n{}",
        policy.mode.name(),
        policy.expires_at,
        include_str!("policy.lua")
    )
}
