//! The ids by which schedulers and CUDA name an instance. It matches text against a snapshot, and asks no driver.

use crate::model::snapshot::{Board, Instance};

/// Returns the start of a slice's placement from the end of its name. NVIDIA's DRA driver ends the name in
/// `PROFILE-PROFILEID-START` or, from v25.3 to v25.8, in `PROFILEID-START-SIZE`.
fn placement_start(slice: &str) -> Option<u32> {
    match slice.split('-').collect::<Vec<_>>()[..] {
        [profile_id, start, _] if profile_id.parse::<u32>().is_ok() => start.parse().ok(),
        [.., start] => start.parse().ok(),
        [] => None,
    }
}

/// Matches GKE's `nvidia0/gi9` and the DRA driver's `gpu-0-mig-...`, which name a GPU by its device file's minor number.
fn is_named_by_minor(device: &str, minor: u32, instance: &Instance) -> bool {
    let Some(id) = instance.id else {
        return device == format!("nvidia{minor}") || device == format!("gpu-{minor}");
    };
    if device == format!("nvidia{minor}/gi{id}") {
        return true;
    }
    let named_start = device
        .strip_prefix(&format!("gpu-{minor}-mig-"))
        .and_then(placement_start);
    named_start.is_some_and(|start| instance.placement_start == Some(start))
}

/// Matches `0` for a whole GPU, and `0.9` or `0-9` for a slice.
fn is_named_by_index(device: &str, index: u32, instance: &Instance) -> bool {
    match instance.id {
        None => device == index.to_string(),
        Some(id) => device == format!("{index}.{id}") || device == format!("{index}-{id}"),
    }
}

/// Matches an instance's own UUID, and the older form that has its GPU's: `MIG-GPU-.../9/0`.
fn is_named_by_uuid(device: &str, board: &Board, instance: &Instance) -> bool {
    let in_older_form = |id| device.starts_with(&format!("MIG-{}/{id}/", board.uuid));
    instance.uuids.iter().any(|uuid| uuid == device) || instance.id.is_some_and(in_older_form)
}

fn is_named(device: &str, board: &Board, instance: &Instance) -> bool {
    is_named_by_uuid(device, board, instance)
        || is_named_by_index(device, board.index, instance)
        || board
            .minor
            .is_some_and(|minor| is_named_by_minor(device, minor, instance))
}

/// The instance that a device id means, in any of the spellings of the kubelet, CUDA and the mapping files.
pub(crate) fn find_device<'a>(boards: &'a mut [Board], device: &str) -> Option<&'a mut Instance> {
    // A shared device's id ends in the number of its replica.
    let device = device.split("::").next()?.split("/vgpu").next()?;
    boards.iter_mut().find_map(|board| {
        let position = board
            .instances
            .iter()
            .position(|instance| is_named(device, board, instance))?;
        board.instances.get_mut(position)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_device_finds_it() {
        let slice = Instance {
            id: Some(9),
            uuids: vec!["MIG-x".into()],
            placement_start: Some(2),
            ..Instance::default()
        };
        let whole = Instance {
            uuids: vec!["GPU-b".into()],
            ..Instance::default()
        };
        let mut boards = [
            Board {
                uuid: "GPU-a".into(),
                index: 0,
                minor: Some(1),
                instances: vec![slice],
                ..Board::default()
            },
            Board {
                uuid: "GPU-b".into(),
                index: 1,
                minor: Some(0),
                instances: vec![whole],
                ..Board::default()
            },
        ];
        let mut id = |device| find_device(&mut boards, device).map(|instance| instance.id);
        for device in [
            "MIG-x",
            "MIG-x::3",
            "MIG-GPU-a/9/0",
            "nvidia1/gi9/vgpu2",
            "gpu-1-mig-1g10gb-19-2",
            "gpu-1-mig-19-2-1",
            "0.9",
            "0-9",
        ] {
            assert_eq!(id(device), Some(Some(9)), "{device}");
        }
        for device in ["GPU-b", "GPU-b::0", "nvidia0", "gpu-0", "1"] {
            assert_eq!(id(device), Some(None), "{device}");
        }
        assert_eq!(
            [
                id("GPU-a"),
                id("0"),
                id("MIG-GPU-a/90/0"),
                id("gpu-1-mig-14-0-2")
            ],
            [None; 4]
        );
    }
}
