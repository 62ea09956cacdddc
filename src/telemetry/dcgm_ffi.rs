//! A connection to nv-hostengine through libdcgm. It must not know what a field measures, or migtune's own types.
//!
//! The layouts are those of DCGM 3.1 to 4.6.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::hash::{BuildHasher, RandomState};

use libloading::Library;

/// The two kinds of entity that migtune reads.
const GPU: u32 = 1;
const GPU_INSTANCE: u32 = 4;
const UUID_FIELD: u16 = 54;
/// The flags that ask for a value from the host engine's cache, or from the driver itself.
const CACHED_DATA: u32 = 0;
const LIVE_DATA: u32 = 1;

/// DCGM's own name for a GPU or a GPU instance.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct DcgmEntity {
    pub kind: u32,
    pub id: u32,
}

/// The options of `dcgmConnect_v2`.
#[repr(C)]
struct ConnectParams {
    version: u32,
    persist_after_disconnect: u32,
    timeout_ms: u32,
    address_is_unix_socket: u32,
}

/// One GPU instance or compute instance, and where it is.
#[repr(C)]
struct MigHierarchyEntry {
    entity: DcgmEntity,
    parent: DcgmEntity,
    gpu_uuid: [u8; 128],
    nvml_gpu_index: u32,
    nvml_instance_id: u32,
    rest: [u32; 3],
}

/// All instances on a host. Only the first `count` entries are filled.
#[repr(C)]
struct MigHierarchy {
    version: u32,
    count: u32,
    entries: [MigHierarchyEntry; 448],
}

/// One field of one entity, as DCGM returns it.
#[repr(C)]
#[derive(Clone)]
pub(super) struct FieldValue {
    version: u32,
    pub entity: DcgmEntity,
    pub field: u16,
    field_type: u16,
    status: i32,
    unused: u32,
    /// Epoch microseconds.
    pub timestamp: i64,
    value: [u8; 4096],
}

/// Returns the version that DCGM expects in a struct: its size, and its number in the top byte.
const fn version<T>(number: u32) -> u32 {
    size_of::<T>() as u32 | number << 24
}

const _: () = assert!(
    version::<ConnectParams>(2) == 0x0200_0010
        && version::<MigHierarchy>(2) == 0x0201_1f08
        && version::<FieldValue>(2) == 0x0200_1020
);

/// Returns the C string in `bytes`, or an empty one if that has no end.
fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .map(|text| text.to_string_lossy().into())
        .unwrap_or_default()
}

impl FieldValue {
    /// Returns None for a value that failed, or that is of another type.
    pub fn double(&self) -> Option<f64> {
        if self.status != 0 || self.field_type != u16::from(b'd') {
            return None;
        }
        Some(f64::from_ne_bytes(*self.value.first_chunk()?))
    }
}

/// A GPU or a GPU instance that the host engine knows.
pub(super) struct KnownDevice {
    pub entity: DcgmEntity,
    pub gpu_uuid: String,
    /// NVML's id for the instance, which is not DCGM's own. None for a whole GPU.
    pub nvml_instance_id: Option<u32>,
}

fn explain(code: c_int) -> String {
    match code {
        -12 => "libdcgm and nv-hostengine are of different versions".into(),
        -14 => "DCGM has no data yet".into(),
        -21 => "no connection to nv-hostengine".into(),
        -29 => "nv-hostengine must run as root to profile".into(),
        -33 => "DCGM's profiling module is not loaded".into(),
        -36 => "this GPU cannot be profiled by DCGM".into(),
        -37 => "the profiler is held by another DCGM, Nsight or CUPTI".into(),
        -38 => "these counters cannot be read together".into(),
        code => format!("DCGM error {code}"),
    }
}

/// Calls a function of libdcgm, whose parameter types are written beside the arguments.
macro_rules! call {
    ($library:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        // SAFETY: each signature is that of dcgm_agent.h, and each pointer is to a live value of the size that it names.
        match unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name).map(|function| function($($argument),*)) } {
            Ok(0) => Ok(()),
            Ok(code) => Err(format!("{}: {}", $name, explain(code))),
            Err(error) => Err(crate::error::causes(&error)),
        }
    };
}

pub(super) fn load(path: &OsStr) -> Result<Library, String> {
    // SAFETY: loading runs the library's initialisers, which the operator trusts by naming or installing it.
    let library = unsafe { Library::new(path) }
        .map_err(|e| format!("cannot load libdcgm: {}", crate::error::causes(&e)))?;
    call!(library, "dcgmInit").map(|()| library)
}

/// A connection to nv-hostengine. When it is closed, the host engine drops its groups and watches.
pub(super) struct DcgmConnection<'a> {
    library: &'a Library,
    handle: usize,
}

impl<'a> DcgmConnection<'a> {
    /// `address` is a host, a host and port, or the path of a Unix socket.
    pub fn open(library: &'a Library, address: &str) -> Result<Self, String> {
        let mut params = ConnectParams {
            version: version::<ConnectParams>(2),
            persist_after_disconnect: 0,
            timeout_ms: 2000,
            address_is_unix_socket: address.starts_with('/').into(),
        };
        let address = CString::new(address).map_err(|e| e.to_string())?;
        let mut handle = 0;
        call!(library, "dcgmConnect_v2", address.as_ptr() => *const c_char, &mut params => *mut ConnectParams, &mut handle => *mut usize)?;
        Ok(Self { library, handle })
    }

    /// Returns every GPU, and then every GPU instance.
    pub fn devices(&self) -> Result<Vec<KnownDevice>, String> {
        let mut devices = self.gpus()?;
        devices.extend(self.gpu_instances()?);
        Ok(devices)
    }

    fn gpus(&self) -> Result<Vec<KnownDevice>, String> {
        let mut ids = [0_u32; 128];
        let mut count = 0;
        call!(self.library, "dcgmGetAllSupportedDevices", self.handle => usize, ids.as_mut_ptr() => *mut u32, &mut count => *mut c_int)?;
        let gpus: Vec<_> = ids
            .iter()
            .take(count.max(0) as usize)
            .map(|&id| DcgmEntity { kind: GPU, id })
            .collect();
        let uuids = self.values(&gpus, &[UUID_FIELD], LIVE_DATA)?;
        let known = uuids.iter().map(|uuid| KnownDevice {
            entity: uuid.entity,
            gpu_uuid: text(&uuid.value),
            nvml_instance_id: None,
        });
        Ok(known.collect())
    }

    fn gpu_instances(&self) -> Result<Vec<KnownDevice>, String> {
        // SAFETY: the hierarchy is plain integers, valid when zeroed.
        let mut hierarchy = Box::new(MigHierarchy {
            version: version::<MigHierarchy>(2),
            ..unsafe { std::mem::zeroed() }
        });
        call!(self.library, "dcgmGetGpuInstanceHierarchy", self.handle => usize, &mut *hierarchy => *mut MigHierarchy)?;
        let instances = hierarchy
            .entries
            .iter()
            .take(hierarchy.count as usize)
            .filter(|entry| entry.entity.kind == GPU_INSTANCE);
        let known = instances.map(|entry| KnownDevice {
            entity: entry.entity,
            gpu_uuid: text(&entry.gpu_uuid),
            nvml_instance_id: Some(entry.nvml_instance_id),
        });
        Ok(known.collect())
    }

    /// Has the host engine update these fields every `interval`, and waits for the first update.
    pub fn watch(
        &self,
        entities: &[DcgmEntity],
        fields: &[u16],
        interval: std::time::Duration,
    ) -> Result<(), String> {
        const EMPTY_GROUP: c_int = 1;
        const NO_AGE_LIMIT: f64 = 0.0;
        const SAMPLES_KEPT: c_int = 2;
        const WAIT_FOR_UPDATE: c_int = 1;
        // A field group's name must be unique in the host engine. Each GPU model has a group, and in containers several
        // processes can have one PID.
        let unique = RandomState::new().hash_one(self.handle);
        let name = CString::new(format!("migtune-{unique:016x}")).map_err(|e| e.to_string())?;
        let Self { library, handle } = *self;
        let mut group = 0;
        let mut field_group = 0;
        call!(library, "dcgmGroupCreate", handle => usize, EMPTY_GROUP => c_int, name.as_ptr() => *const c_char, &mut group => *mut usize)?;
        for entity in entities {
            call!(library, "dcgmGroupAddEntity", handle => usize, group => usize, entity.kind => u32, entity.id => u32)?;
        }
        call!(library, "dcgmFieldGroupCreate", handle => usize, fields.len() as c_int => c_int, fields.as_ptr() => *const u16,
            name.as_ptr() => *const c_char, &mut field_group => *mut usize)?;
        call!(library, "dcgmWatchFields", handle => usize, group => usize, field_group => usize,
            interval.as_micros() as i64 => i64, NO_AGE_LIMIT => f64, SAMPLES_KEPT => c_int)?;
        call!(library, "dcgmUpdateAllFields", handle => usize, WAIT_FOR_UPDATE => c_int)
    }

    pub fn latest(
        &self,
        entities: &[DcgmEntity],
        fields: &[u16],
    ) -> Result<Vec<FieldValue>, String> {
        self.values(entities, fields, CACHED_DATA)
    }

    fn values(
        &self,
        entities: &[DcgmEntity],
        fields: &[u16],
        flags: u32,
    ) -> Result<Vec<FieldValue>, String> {
        // SAFETY: a value is plain integers, valid when zeroed.
        let blank = FieldValue {
            version: version::<FieldValue>(2),
            ..unsafe { std::mem::zeroed() }
        };
        let mut values = vec![blank; entities.len() * fields.len()];
        if !values.is_empty() {
            call!(self.library, "dcgmEntitiesGetLatestValues", self.handle => usize, entities.as_ptr() => *const DcgmEntity, entities.len() as u32 => u32,
                fields.as_ptr() => *const u16, fields.len() as u32 => u32, flags => u32, values.as_mut_ptr() => *mut FieldValue)?;
        }
        Ok(values)
    }
}

impl Drop for DcgmConnection<'_> {
    fn drop(&mut self) {
        drop(call!(self.library, "dcgmDisconnect", self.handle => usize));
    }
}
