//! Asks the kubelet which pod holds which device. This also shows a slice that is held but idle.

use std::{path::Path, time::Duration};

use tonic::{client::Grpc, codegen::http::uri::PathAndQuery, transport::Endpoint};
use tonic_prost::ProstCodec;

use super::pod_names::pod_job;
use crate::{error::causes, schedulers::attribution::Allocation};

pub(crate) const USUAL_SOCKET: &str = "/var/lib/kubelet/pod-resources/kubelet.sock";

// The few fields of the kubelet's v1 api.proto that are needed. Protobuf skips the others.

#[derive(Clone, prost::Message)]
struct Listing {
    #[prost(message, repeated, tag = "1")]
    pods: Vec<Pod>,
}

#[derive(Clone, prost::Message)]
struct Pod {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<Container>,
}

#[derive(Clone, prost::Message)]
struct Container {
    #[prost(message, repeated, tag = "2")]
    devices: Vec<Devices>,
    #[prost(message, repeated, tag = "5")]
    claims: Vec<Claim>,
}

#[derive(Clone, prost::Message)]
struct Devices {
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

#[derive(Clone, prost::Message)]
struct Claim {
    #[prost(message, repeated, tag = "4")]
    resources: Vec<ClaimedDevice>,
}

#[derive(Clone, prost::Message)]
struct ClaimedDevice {
    #[prost(string, tag = "2")]
    driver: String,
    #[prost(string, tag = "4")]
    name: String,
}

/// It connects anew each time, because the kubelet makes a new socket when it restarts.
pub(crate) async fn allocations(
    socket: &Path,
    patience: Duration,
) -> Result<Vec<Allocation>, String> {
    let list = async {
        let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()))
            .map_err(|e| causes(&e))?;
        let mut client = Grpc::new(endpoint.connect().await.map_err(|e| causes(&e))?)
            .max_decoding_message_size(16 << 20);
        client.ready().await.map_err(|e| causes(&e))?;
        let method = PathAndQuery::from_static("/v1.PodResourcesLister/List");
        client
            .unary(
                tonic::Request::new(()),
                method,
                ProstCodec::<(), Listing>::default(),
            )
            .await
            .map_err(|e| e.message().to_string())
    };
    let listing = tokio::time::timeout(patience, list)
        .await
        .unwrap_or_else(|_| Err("no answer".into()));
    let listing = listing
        .map_err(|cause| format!("{}: {cause}", socket.display()))?
        .into_inner();

    let mut allocations = Vec::new();
    for (pod, container) in listing
        .pods
        .iter()
        .flat_map(|pod| pod.containers.iter().map(move |container| (pod, container)))
    {
        // By the form of the id, since a site can rename the resource.
        let ids = container
            .devices
            .iter()
            .flat_map(|devices| &devices.ids)
            .filter(|id| {
                ["GPU-", "MIG-", "nvidia"]
                    .iter()
                    .any(|start| id.starts_with(start))
            });
        let claimed = container
            .claims
            .iter()
            .flat_map(|claim| &claim.resources)
            .filter(|device| device.driver == "gpu.nvidia.com");
        let devices = ids.chain(claimed.map(|device| &device.name));
        allocations.extend(devices.map(|device| Allocation {
            device: device.clone(),
            job: pod_job(&pod.namespace, &pod.name),
        }));
    }
    Ok(allocations)
}
