//! Makes the readings in a scheduler's records unknown where no device could have given them. This module does not know
//! which scheduler wrote them.

use crate::{
    hardware::{Catalog, UNKNOWN},
    model::{Run, counter::possible_ratio, display::show_count},
};

/// No cluster has more GPUs than this.
const MOST_GPUS: u32 = 1_000_000;

/// Makes one run's impossible readings unknown. Returns true if it had any.
fn forget_in(run: &mut Run, catalog: &Catalog) -> bool {
    let mut had_one = false;
    if let Some(activity) = run.gr_engine_active.get() {
        run.gr_engine_active = possible_ratio(activity).into();
        if run.gr_engine_active.get().is_none() {
            run.counters_doubtful = Some(true);
            had_one = true;
        }
    }
    if let Some(mib) = run.memory_used_mib.get()
        && !catalog.could_hold(&run.gpu, mib)
    {
        if catalog.some_gpu_could_hold(mib) {
            // The peak may be right and the model wrong.
            run.profile = UNKNOWN.into();
        } else {
            run.memory_used_mib = None.into();
        }
        had_one = true;
    }
    if run.devices() > MOST_GPUS {
        run.gpu_count = None;
        run.device_readings = None;
        run.profile = UNKNOWN.into();
        had_one = true;
    }
    had_one
}

/// Makes the impossible readings of one input unknown, and warns once if there were any.
pub(super) fn forget_readings(input_name: &str, runs: &mut [Run], catalog: &Catalog) {
    let mut count = 0;
    for run in runs {
        if forget_in(run, catalog) {
            count += 1;
        }
    }
    if count > 0 {
        tracing::warn!(
            "{input_name}: for {}, an impossible reading is left out, such as a utilisation over 100% or more memory than \
             the GPU has; if the GPU model is wrong, give it with --gpu-type or --gpu",
            show_count(count, "job")
        );
    }
}
