//! The plain types that pass between modules. They know nothing of I/O, parsing or any one scheduler.

pub(crate) mod action;
pub(crate) mod codes;
pub(crate) mod counter;
pub(crate) mod display;
pub(crate) mod doubt;
pub(crate) mod hours;
pub(crate) mod kind;
pub(crate) mod limit;
pub(crate) mod live;
pub(crate) mod llm;
pub(crate) mod pause;
pub(crate) mod period;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod power;
pub(crate) mod prices;
pub(crate) mod reason;
pub(crate) mod renewal;
pub(crate) mod request;
pub(crate) mod rounding;
pub(crate) mod run;
pub(crate) mod site;
pub(crate) mod snapshot;
pub(crate) mod steps;
pub(crate) mod target;
pub(crate) mod workload;

pub(crate) use kind::Kind;
pub(crate) use period::Period;
pub(crate) use reason::Reason;
pub(crate) use run::{Outcome, Run, Setting, Sharing};
pub(crate) use site::Site;
pub(crate) use target::Target;
