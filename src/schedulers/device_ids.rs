//! The ids by which schedulers and CUDA name an instance.

use crate::model::snapshot::{Board, Instance};

/// NVIDIA's DRA driver ends a slice's name in `PROFILE-PROFILEID-START` or, from v25.3 to v25.8, `PROFILEID-START-SIZE`.
fn placement_start(slice: &str) -> Option<u32> {
    match slice.split('-').collect::<Vec<_>>()[..] {
        [profile_id, start, _] if profile_id.parse::<u32>().is_ok() => start.parse().ok(),
        [.., start] => start.parse().ok(),
        [] => None,
    }
}

fn is_named_by_minor(device: &str, minor: u32, instance: &Instance) -> bool {
    let Some(id) = instance.id else {
        return device == format!("nvidia{minor}") || device == format!("gpu-{minor}");
    };
    let start = device
        .strip_prefix(&format!("gpu-{minor}-mig-"))
        .and_then(placement_start);
    device == format!("nvidia{minor}/gi{id}")
        || (start.is_some() && start == instance.placement_start)
}

/// The instance that a device id means, in any of the spellings of the kubelet, CUDA and the mapping files.
pub(crate) fn find_device<'a>(boards: &'a mut [Board], device: &str) -> Option<&'a mut Instance> {
    let device = device.split("::").next()?.split("/vgpu").next()?;
    let spellings = |board: &Board, instance: &Instance| {
        let (uuid, index) = (&board.uuid, board.index);
        let mut names = instance.uuids.clone();
        match instance.id {
            None => names.push(index.to_string()),
            Some(id) => names.extend([format!("{index}.{id}"), format!("{index}-{id}")]),
        }
        let old_uuid = instance
            .id
            .is_some_and(|id| device.starts_with(&format!("MIG-{uuid}/{id}/")));
        old_uuid
            || names.iter().any(|name| name == device)
            || board
                .minor
                .is_some_and(|minor| is_named_by_minor(device, minor, instance))
    };
    boards.iter_mut().find_map(|board| {
        let position = board
            .instances
            .iter()
            .position(|instance| spellings(board, instance))?;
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
