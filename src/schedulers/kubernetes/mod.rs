//! Kubernetes.

pub(crate) mod gpu_operator;
pub(crate) mod kubelet;
