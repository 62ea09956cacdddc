//! Asks the kubelet which pod holds which device. This also shows a slice that is held but idle.
//!
//! It does not know which instance a device's id means.

use std::{path::Path, time::Duration};

use tonic::{client::Grpc, codegen::http::uri::PathAndQuery, transport::Endpoint};
use tonic_prost::ProstCodec;

use super::pod_names::pod_job;
use crate::{error::causes, schedulers::attribution::Allocation};

pub(crate) const USUAL_SOCKET: &str = "/var/lib/kubelet/pod-resources/kubelet.sock";

// The few fields of the kubelet's v1 api.proto that are needed. Protobuf skips the others.

/// The answer to `List`: every pod on the node.
#[derive(Clone, prost::Message)]
struct PodResourcesReply {
    #[prost(message, repeated, tag = "1")]
    pods: Vec<PodResources>,
}

/// One pod, and what its containers hold.
#[derive(Clone, prost::Message)]
struct PodResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<ContainerResources>,
}

/// What one container holds, from device plugins and from claims.
#[derive(Clone, prost::Message)]
struct ContainerResources {
    #[prost(message, repeated, tag = "2")]
    devices: Vec<ContainerDevices>,
    #[prost(message, repeated, tag = "5")]
    claims: Vec<DynamicResource>,
}

/// A container's devices of one resource.
#[derive(Clone, prost::Message)]
struct ContainerDevices {
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

/// One of a container's claims.
#[derive(Clone, prost::Message)]
struct DynamicResource {
    #[prost(message, repeated, tag = "4")]
    resources: Vec<ClaimedDevice>,
}

/// One device that a claim was given.
#[derive(Clone, prost::Message)]
struct ClaimedDevice {
    #[prost(string, tag = "2")]
    driver: String,
    #[prost(string, tag = "4")]
    name: String,
}

impl ContainerResources {
    /// Returns the ids of the container's NVIDIA devices.
    fn gpu_ids(&self) -> impl Iterator<Item = &String> {
        // A device is known by the form of its id, since a site can rename the resource.
        let is_nvidias = |id: &&String| {
            ["GPU-", "MIG-", "nvidia"]
                .iter()
                .any(|start| id.starts_with(start))
        };
        let from_plugin = self
            .devices
            .iter()
            .flat_map(|devices| &devices.ids)
            .filter(is_nvidias);
        let claimed = self
            .claims
            .iter()
            .flat_map(|claim| &claim.resources)
            .filter(|device| device.driver == "gpu.nvidia.com")
            .map(|device| &device.name);
        from_plugin.chain(claimed)
    }
}

/// Connects anew each time, because the kubelet makes a new socket when it restarts.
async fn list_pods(socket: &Path) -> Result<Vec<PodResources>, String> {
    let endpoint =
        Endpoint::from_shared(format!("unix://{}", socket.display())).map_err(|e| causes(&e))?;
    let channel = endpoint.connect().await.map_err(|e| causes(&e))?;
    let mut client = Grpc::new(channel).max_decoding_message_size(16 << 20);
    client.ready().await.map_err(|e| causes(&e))?;
    let method = PathAndQuery::from_static("/v1.PodResourcesLister/List");
    let codec = ProstCodec::<(), PodResourcesReply>::default();
    let reply = client
        .unary(tonic::Request::new(()), method, codec)
        .await
        .map_err(|e| e.message().to_string())?;
    Ok(reply.into_inner().pods)
}

/// Returns each NVIDIA device that a pod holds. It is an error if the kubelet does not answer within `patience`.
pub(crate) async fn allocations(
    socket: &Path,
    patience: Duration,
) -> Result<Vec<Allocation>, String> {
    let pods = tokio::time::timeout(patience, list_pods(socket))
        .await
        .unwrap_or_else(|_| Err("no answer".into()))
        .map_err(|cause| format!("{}: {cause}", socket.display()))?;
    let mut allocations = Vec::new();
    for pod in &pods {
        for device in pod.containers.iter().flat_map(ContainerResources::gpu_ids) {
            allocations.push(Allocation {
                device: device.clone(),
                job: pod_job(&pod.namespace, &pod.name),
            });
        }
    }
    Ok(allocations)
}
