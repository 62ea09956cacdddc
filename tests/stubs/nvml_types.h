/* The layouts that the stub needs, so that it builds without NVIDIA's nvml.h. .ci/run builds it against the real
 * header as well, and runs the same tests on both. */
typedef int nvmlReturn_t, nvmlTemperatureSensors_t, nvmlClockType_t, nvmlPcieUtilCounter_t, nvmlMemoryErrorType_t,
    nvmlEccCounterType_t;
typedef void *nvmlDevice_t, *nvmlGpuInstance_t, *nvmlGpmSample_t;

typedef struct {
    char legacy[16];
    unsigned domain, bus, device, pciDeviceId, subsystem;
    char busId[32];
} nvmlPciInfo_t;
typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;
typedef struct {
    unsigned gpu, memory;
} nvmlUtilization_t;
typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;
typedef struct {
    unsigned multiprocessorCount, others[7];
    unsigned long long megabytes;
} nvmlDeviceAttributes_t;
typedef struct {
    nvmlDevice_t device;
    unsigned id, profileId;
    struct {
        unsigned start, size;
    } placement;
} nvmlGpuInstanceInfo_t;
typedef struct {
    unsigned fieldId, scopeId;
    long long times[2];
    int valueType, nvmlReturn;
    union {
        unsigned long long ullVal;
    } value;
} nvmlFieldValue_t;
typedef struct {
    unsigned version, isSupportedDevice;
} nvmlGpmSupport_t;
typedef struct {
    unsigned version, numMetrics;
    nvmlGpmSample_t sample1, sample2;
    struct {
        unsigned metricId;
        int nvmlReturn;
        double value;
        char *names[3];
    } metrics[477];
} nvmlGpmMetricsGet_t;
typedef struct {
    unsigned gpuUtilization, memoryUtilization;
    unsigned long long maxMemoryUsage, time, startTime;
    unsigned isRunning, reserved[5];
} nvmlAccountingStats_t;
typedef void *nvmlEventSet_t;
typedef struct {
    nvmlDevice_t device;
    unsigned long long eventType, eventData;
} nvmlEventData_t;
