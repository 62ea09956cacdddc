//! Why a node is set apart from the rest of its site. It knows nothing of how a listing shows that.

/// Why a node is not for every job, or why no plan may cut it. Each is displayed as the words that follow "nodes".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(crate) enum NodeExclusion {
    #[strum(to_string = "down, drained or cordoned")]
    OutOfService,
    #[strum(to_string = "kept for some accounts or groups, or for jobs that can be pre-empted")]
    ClosedPartitions,
    #[strum(to_string = "kept for some pods by a taint")]
    Tainted,
    #[strum(to_string = "that the cloud can take away")]
    Spot,
    #[strum(to_string = "whose devices several pods share")]
    SharedDevices,
    #[strum(to_string = "with devices that are not settled or not sized")]
    UnsettledDevices,
    #[strum(to_string = "with slices whose placements the catalog lacks")]
    UnknownPlacements,
    #[strum(to_string = "with two GPU models, whose places the listing does not give")]
    TwoModels,
    #[strum(to_string = "with vGPUs")]
    Vgpus,
    #[strum(to_string = "whose slices are cut on demand")]
    CutOnDemand,
    #[strum(to_string = "with slices for jobs that are not known to name a GPU type")]
    SlicesForUntypedJobs,
    #[strum(to_string = "whose labels say that MIG cannot be turned on")]
    NotMigCapable,
    #[strum(to_string = "with fewer GPUs than their labels count")]
    GpuMissing,
    #[strum(to_string = "whose last change of layout has not succeeded")]
    RecutUnfinished,
    #[strum(to_string = "whose GPUs jobs share as shards")]
    ShardsInUse,
    #[strum(to_string = "that some jobs cannot do without")]
    NeededAsItIs,
    #[strum(to_string = "that --only does not name")]
    NotNamed,
    #[strum(to_string = "in a node pool of which --only names only a part")]
    PoolPartlyNamed,
}
