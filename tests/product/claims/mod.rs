//! What the README and the manual claim, held on the project's own data: no test here reads `../shared`.

mod cases;
mod closed_loop;
mod h200_accuracy;
pub mod released_histories;
mod released_names;
