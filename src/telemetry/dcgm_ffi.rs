//! A connection to nv-hostengine through libdcgm. The layouts are those of DCGM 3.1 to 4.6.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::hash::{BuildHasher, RandomState};

use libloading::Library;

pub(super) const GPU: u32 = 1;
pub(super) const GPU_INSTANCE: u32 = 4;
const UUID_FIELD: u16 = 54;
const LIVE_DATA: u32 = 1;

#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Entity {
    pub kind: u32,
    pub id: u32,
}

#[repr(C)]
struct ConnectParams {
    version: u32,
    persist_after_disconnect: u32,
    timeout_ms: u32,
    address_is_unix_socket: u32,
}

#[repr(C)]
struct HierarchyEntry {
    entity: Entity,
    parent: Entity,
    gpu_uuid: [u8; 128],
    nvml_gpu_index: u32,
    nvml_instance_id: u32,
    rest: [u32; 3],
}

#[repr(C)]
struct Hierarchy {
    version: u32,
    count: u32,
    entries: [HierarchyEntry; 448],
}

#[repr(C)]
#[derive(Clone)]
pub(super) struct FieldValue {
    version: u32,
    pub entity: Entity,
    pub field: u16,
    field_type: u16,
    status: i32,
    unused: u32,
    /// Epoch microseconds.
    pub timestamp: i64,
    value: [u8; 4096],
}

const fn version<T>(number: u32) -> u32 {
    size_of::<T>() as u32 | number << 24
}

const _: () = assert!(
    version::<ConnectParams>(2) == 0x0200_0010
        && version::<Hierarchy>(2) == 0x0201_1f08
        && version::<FieldValue>(2) == 0x0200_1020
);

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .map(|text| text.to_string_lossy().into())
        .unwrap_or_default()
}

impl FieldValue {
    pub fn double(&self) -> Option<f64> {
        (self.status == 0 && self.field_type == u16::from(b'd'))
            .then(|| f64::from_ne_bytes(std::array::from_fn(|i| self.value[i])))
    }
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

/// The host engine drops its groups and watches when it is closed.
pub(super) struct Connection<'a> {
    library: &'a Library,
    handle: usize,
}

impl<'a> Connection<'a> {
    /// `address` is a host, a host and port, or the path of a Unix socket.
    pub fn open(library: &'a Library, address: &str) -> Result<Self, String> {
        let (version, address_is_unix_socket) =
            (version::<ConnectParams>(2), address.starts_with('/').into());
        let mut params = ConnectParams {
            version,
            persist_after_disconnect: 0,
            timeout_ms: 2000,
            address_is_unix_socket,
        };
        let (address, mut handle) = (CString::new(address).map_err(|e| e.to_string())?, 0);
        call!(library, "dcgmConnect_v2", address.as_ptr() => *const c_char, &mut params => *mut ConnectParams, &mut handle => *mut usize)?;
        Ok(Self { library, handle })
    }

    /// Each GPU and GPU instance, with its GPU's UUID and NVML's id for the instance, which is not DCGM's own.
    pub fn entities(&self) -> Result<Vec<(Entity, String, Option<u32>)>, String> {
        let (mut ids, mut count) = ([0_u32; 128], 0);
        call!(self.library, "dcgmGetAllSupportedDevices", self.handle => usize, ids.as_mut_ptr() => *mut u32, &mut count => *mut c_int)?;
        let gpus: Vec<_> = ids
            .iter()
            .take(count.max(0) as usize)
            .map(|&id| Entity { kind: GPU, id })
            .collect();
        let uuids = self.values(&gpus, &[UUID_FIELD], LIVE_DATA)?;
        // SAFETY: the hierarchy is plain integers, valid when zeroed.
        let mut hierarchy = Box::new(Hierarchy {
            version: version::<Hierarchy>(2),
            ..unsafe { std::mem::zeroed() }
        });
        call!(self.library, "dcgmGetGpuInstanceHierarchy", self.handle => usize, &mut *hierarchy => *mut Hierarchy)?;
        let instances = hierarchy
            .entries
            .iter()
            .take(hierarchy.count as usize)
            .filter(|entry| entry.entity.kind == GPU_INSTANCE);
        let instances = instances.map(|entry| {
            (
                entry.entity,
                text(&entry.gpu_uuid),
                Some(entry.nvml_instance_id),
            )
        });
        Ok(uuids
            .iter()
            .map(|uuid| (uuid.entity, text(&uuid.value), None))
            .chain(instances)
            .collect())
    }

    pub fn watch(
        &self,
        entities: &[Entity],
        fields: &[u16],
        interval: std::time::Duration,
    ) -> Result<(), String> {
        const EMPTY_GROUP: c_int = 1;
        // A field group's name must be unique in the host engine. Each GPU model has a group, and in containers several
        // processes can have one PID.
        let unique = RandomState::new().hash_one(self.handle);
        let name = CString::new(format!("migtune-{unique:016x}")).map_err(|e| e.to_string())?;
        let (library, handle, mut group, mut field_group) = (self.library, self.handle, 0, 0);
        call!(library, "dcgmGroupCreate", handle => usize, EMPTY_GROUP => c_int, name.as_ptr() => *const c_char, &mut group => *mut usize)?;
        for entity in entities {
            call!(library, "dcgmGroupAddEntity", handle => usize, group => usize, entity.kind => u32, entity.id => u32)?;
        }
        call!(library, "dcgmFieldGroupCreate", handle => usize, fields.len() as c_int => c_int, fields.as_ptr() => *const u16,
            name.as_ptr() => *const c_char, &mut field_group => *mut usize)?;
        call!(library, "dcgmWatchFields", handle => usize, group => usize, field_group => usize,
            interval.as_micros() as i64 => i64, 0.0 => f64, 2 => c_int)?;
        call!(library, "dcgmUpdateAllFields", handle => usize, 1 => c_int)
    }

    pub fn latest(&self, entities: &[Entity], fields: &[u16]) -> Result<Vec<FieldValue>, String> {
        self.values(entities, fields, 0)
    }

    fn values(
        &self,
        entities: &[Entity],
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
            call!(self.library, "dcgmEntitiesGetLatestValues", self.handle => usize, entities.as_ptr() => *const Entity, entities.len() as u32 => u32,
                fields.as_ptr() => *const u16, fields.len() as u32 => u32, flags => u32, values.as_mut_ptr() => *mut FieldValue)?;
        }
        Ok(values)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        drop(call!(self.library, "dcgmDisconnect", self.handle => usize));
    }
}
