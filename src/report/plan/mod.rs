//! What a person reads about a plan, in the terminal and on the page. Nothing here decides anything.

mod changes;
pub(crate) mod replay;
mod rollout;
mod summary;

pub(crate) use changes::word_changes;
pub(crate) use rollout::rollout_steps;
pub(crate) use summary::{gpu_state, headline, verdict, warnings};
