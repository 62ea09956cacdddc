//! The HTTP routes.

mod api;
mod listen;
mod refusal;

pub(crate) use api::{Service, api};
pub(crate) use listen::listen;
