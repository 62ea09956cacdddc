//! The NVML calls that nvml-wrapper lacks, or makes in a way that does not serve. It must not know migtune's own types.

#![allow(unsafe_code)]

use std::mem::zeroed;

use nvml_wrapper::{
    Device, GpmSample, Nvml,
    error::{NvmlError, nvml_sym, nvml_try},
};
use nvml_wrapper_sys::bindings::{
    NVML_GPM_METRICS_GET_VERSION, field_id, nvmlFieldValue_t, nvmlGpmMetric_t, nvmlGpmMetricsGet_t,
    nvmlGpuInstanceInfo_t,
};

/// Returns a second handle on NVML's library, or None if that cannot be loaded. Unloading the library, as each shutdown
/// otherwise would, leaks a descriptor every time.
pub(super) fn keep_loaded(path: &std::ffi::OsStr) -> Option<libloading::Library> {
    // SAFETY: it is the library that nvml-wrapper loads next, and nothing is called through this handle.
    unsafe { libloading::Library::new(path) }.ok()
}

pub(super) fn gpu_instance_id(device: &Device) -> Result<u32, NvmlError> {
    let get = nvml_sym(device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref())?;
    let mut id = 0;
    // SAFETY: the handle lives as long as `device`, and `id` is the unsigned int that the call fills.
    nvml_try(unsafe { get(device.handle(), &mut id) }).map(|()| id)
}

/// Returns where the GPU instance `id` is placed on its GPU. The call needs privileges.
pub(super) fn placement_start(parent: &Device, id: u32) -> Result<u32, NvmlError> {
    let lib = parent.nvml().lib();
    let by_id = nvml_sym(lib.nvmlDeviceGetGpuInstanceById.as_ref())?;
    let get_info = nvml_sym(lib.nvmlGpuInstanceGetInfo.as_ref())?;
    // SAFETY: both outputs are plain C data, valid when zeroed, and the second call gets the handle of the first.
    unsafe {
        let mut instance = zeroed();
        let mut info: nvmlGpuInstanceInfo_t = zeroed();
        nvml_try(by_id(parent.handle(), id, &mut instance))?;
        nvml_try(get_info(instance, &mut info)).map(|()| info.placement.start)
    }
}

/// Returns the bytes sent and the bytes received over all links, each None where the GPU does not count it. The wrapper
/// cannot set the scope, and would read link 0 alone.
pub(super) fn nvlink_bytes(device: &Device) -> Result<[Option<f64>; 2], NvmlError> {
    const ALL_LINKS: u32 = u32::MAX;
    let get = nvml_sym(device.nvml().lib().nvmlDeviceGetFieldValues.as_ref())?;
    let ids = [
        field_id::NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
        field_id::NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX,
    ];
    // SAFETY: the values are plain C data, the count is that of the array, and these fields are 64-bit counts of KiB.
    unsafe {
        let mut values = ids.map(|id| nvmlFieldValue_t {
            fieldId: id,
            scopeId: ALL_LINKS,
            ..zeroed()
        });
        nvml_try(get(device.handle(), 2, values.as_mut_ptr()))?;
        Ok(values.map(|value| {
            nvml_try(value.nvmlReturn).ok()?;
            Some(value.value.ullVal as f64 * 1024.0)
        }))
    }
}

/// In degrees Celsius.
pub(super) fn memory_temperature(device: &Device) -> Result<u32, NvmlError> {
    let get = nvml_sym(device.nvml().lib().nvmlDeviceGetFieldValues.as_ref())?;
    // SAFETY: the value is plain C data, one is asked for, and this field is an unsigned int.
    unsafe {
        let mut value = nvmlFieldValue_t {
            fieldId: field_id::NVML_FI_DEV_MEMORY_TEMP,
            ..zeroed()
        };
        nvml_try(get(device.handle(), 1, &mut value))?;
        nvml_try(value.nvmlReturn).map(|()| value.value.uiVal)
    }
}

/// How many rows of memory a GPU has replaced, by their errors. `pending` and `failed` are flags.
#[derive(Clone, Copy, Default)]
pub(super) struct RemappedRows {
    pub correctable: u32,
    pub uncorrectable: u32,
    pub pending: u32,
    pub failed: u32,
}

pub(super) fn remapped_rows(device: &Device) -> Result<RemappedRows, NvmlError> {
    let get = nvml_sym(device.nvml().lib().nvmlDeviceGetRemappedRows.as_ref())?;
    let mut rows = RemappedRows::default();
    let RemappedRows {
        correctable,
        uncorrectable,
        pending,
        failed,
    } = &mut rows;
    // SAFETY: the handle lives as long as `device`, and the call fills four unsigned ints.
    nvml_try(unsafe { get(device.handle(), correctable, uncorrectable, pending, failed) })
        .map(|()| rows)
}

/// A request for GPM's metrics, with room to spare. Newer drivers declare a longer array of metrics under the same
/// struct version, and theirs must fit too.
#[repr(C)]
struct PaddedGpmRequest {
    request: nvmlGpmMetricsGet_t,
    spare: [nvmlGpmMetric_t; 1024],
}

/// The value of each metric between two samples, or None where the GPU has no such metric.
pub(super) fn gpm_metrics<const N: usize>(
    nvml: &Nvml,
    samples: [&GpmSample; 2],
    ids: [u32; N],
) -> Result<[Option<f64>; N], NvmlError> {
    let get = nvml_sym(nvml.lib().nvmlGpmMetricsGet.as_ref())?;
    // SAFETY: the request is plain C data, valid when zeroed, and the samples outlive the call.
    unsafe {
        let mut padded: PaddedGpmRequest = zeroed();
        let [first, second] = samples;
        padded.request.version = NVML_GPM_METRICS_GET_VERSION;
        padded.request.numMetrics = N as u32;
        padded.request.sample1 = first.handle();
        padded.request.sample2 = second.handle();
        for (metric, id) in padded.request.metrics.iter_mut().zip(ids) {
            metric.metricId = id;
        }
        nvml_try(get((&raw mut padded).cast()))?;
        Ok(std::array::from_fn(|index| {
            gpm_value(&padded.request.metrics[index])
        }))
    }
}

/// Returns None for a metric that failed, or whose value cannot be true.
fn gpm_value(metric: &nvmlGpmMetric_t) -> Option<f64> {
    nvml_try(metric.nvmlReturn).ok()?;
    (metric.value.is_finite() && metric.value >= 0.0).then_some(metric.value)
}
