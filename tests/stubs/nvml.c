/* A stand-in for libnvidia-ml.so.1. While it is initialised, the file STUB_SCENARIO.open exists. */
#include <limits.h>
#include <time.h>
#ifdef REAL_HEADER
#include <nvml.h>
#else
#include "nvml_types.h"
#endif
#include "scenario.h"

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, LOST = 15, WRONG_VERSION = 25 };

enum { TIMEOUT = 10, XID_EVENT = 8, MEMORY_TEMPERATURE = 82 };

struct sample {
    double at, sm, engine, dram;
};

/* Opens a function on `handle`: declares `d`, and returns any failure that the scenario asks for. */
#define ENTER(handle)                                                                                                  \
    struct device *d = (struct device *)(handle);                                                                      \
    if (injected(__func__)) return (nvmlReturn_t)injected(__func__);                                                   \
    if ((d->is_gpu ? d : d->parent)->lost) return (nvmlReturn_t)LOST
#define REQUIRE(condition, code) if (!(condition)) return (nvmlReturn_t)(code)
#define BOARD(statement) { ENTER(h); REQUIRE(d->is_gpu, NOT_SUPPORTED); statement; return 0; }

static const char *open_marker(void) {
    static char path[4096];
    snprintf(path, sizeof path, "%s.open", getenv("STUB_SCENARIO"));
    return path;
}

/* While the file STUB_SCENARIO.spike exists, every device holds this much. */
enum { SPIKE_MIB = 33 * 1024 };

static int is_spiking(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s.spike", getenv("STUB_SCENARIO"));
    return !access(path, F_OK);
}

nvmlReturn_t nvmlInit_v2(void) {
    load();
    REQUIRE(!injected(__func__), injected(__func__));
    FILE *marker = fopen(open_marker(), "w");
    return marker ? fclose(marker) : 0;
}

nvmlReturn_t nvmlShutdown(void) { return unlink(open_marker()); }

nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, "stub");
    return 0;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    load();
    *count = 0;
    for (int i = 0; i < device_count; i++) *count += devices[i].is_gpu;
    return injected(__func__);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
    for (int i = 0; i < device_count; i++) {
        if (devices[i].is_gpu && index-- == 0) {
            *out = (nvmlDevice_t)&devices[i];
            return devices[i].lost ? LOST : 0;
        }
    }
    return (nvmlReturn_t)INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t h, char *text, unsigned size) {
    ENTER(h);
    snprintf(text, size, "%s", d->uuid);
    return 0;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t h, char *text, unsigned size) {
    ENTER(h);
    snprintf(text, size, "%s", d->name);
    return 0;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t h, unsigned *now, unsigned *pending) BOARD(*now = *pending = d->mig)
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t h, unsigned *out)
    BOARD(*out = 0; for (struct device *before = devices; before < d; before++) *out += before->is_gpu)
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t h, unsigned *out) BOARD(*out = 7)
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t h, nvmlPciInfo_t *out)
    BOARD(out->pciDeviceId = d->pci_id; snprintf(out->busId, sizeof out->busId, "00000000:%02X:00.0", (int)(d - devices)))
nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t h, unsigned *out) BOARD(*out = 6)
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t h, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                                       unsigned *failed)
    /* nvml.h: it is not available on a GPU that has instances. */
    BOARD(REQUIRE(!d->mig, NOT_SUPPORTED); *corrected = 5; *uncorrected = 2; *pending = 1; *failed = 0)
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t h, unsigned *out) BOARD(*out = d->watts * 1000)
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t h, unsigned *out) BOARD(*out = 400000)
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t h, unsigned long long *out) BOARD(*out = 5000500)
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t h, nvmlTemperatureSensors_t sensor, unsigned *out) BOARD(*out = 41 + sensor)
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t h, nvmlClockType_t type, unsigned *out) BOARD(*out = type == 1 ? 1410 : 1215)
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t h, unsigned long long *out) BOARD(*out = 4)
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t h, nvmlPcieUtilCounter_t way, unsigned *out) BOARD(*out = 1 + way)
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t h, nvmlMemoryErrorType_t type, nvmlEccCounterType_t since,
                                         unsigned long long *out) BOARD(*out = type == 0 && since == 0 ? 3 : 0)
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t h, nvmlUtilization_t *out)
    BOARD(REQUIRE(!d->mig, NOT_SUPPORTED); out->gpu = (unsigned)(100 * d->engine + 0.5))
nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t h, nvmlGpmSupport_t *out) BOARD(out->isSupportedDevice = d->gpm)

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t h, int count, nvmlFieldValue_t *values) {
    ENTER(h);
    for (int i = 0; i < count; i++) {
        values[i].value.ullVal = values[i].fieldId;
        values[i].nvmlReturn = values[i].scopeId == UINT_MAX || values[i].fieldId == MEMORY_TEMPERATURE ? 0 : NOT_SUPPORTED;
    }
    return 0;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t h, unsigned slot, nvmlDevice_t *out) {
    ENTER(h);
    for (int i = 0; i < device_count; i++) {
        if (devices[i].parent == d && devices[i].slot == (int)slot) {
            *out = (nvmlDevice_t)&devices[i];
            return 0;
        }
    }
    return (nvmlReturn_t)(slot % 2 ? NOT_FOUND : INVALID_ARGUMENT);
}

static struct device *instance(const struct device *gpu, unsigned gi) {
    for (int i = 0; i < device_count; i++) {
        if (devices[i].parent == gpu && devices[i].gi == gi) return &devices[i];
    }
    return NULL;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t h, unsigned *out) {
    ENTER(h);
    *out = d->gi;
    return d->is_gpu ? NOT_SUPPORTED : 0;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t h, nvmlDeviceAttributes_t *out) {
    ENTER(h);
    out->multiprocessorCount = d->sms;
    return d->is_gpu ? NOT_SUPPORTED : 0;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t h, unsigned gi, nvmlGpuInstance_t *out)
    BOARD(REQUIRE(instance(d, gi), NOT_FOUND); *out = (nvmlGpuInstance_t)instance(d, gi))

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t h, nvmlGpuInstanceInfo_t *out) {
    ENTER(h);
    out->placement.start = d->start;
    return 0;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t h, nvmlMemory_v2_t *out) {
    ENTER(h);
    REQUIRE(out->version == (sizeof *out | 2U << 24), WRONG_VERSION);
    out->reserved = 512 * MIB;
    out->used = (is_spiking() ? SPIKE_MIB : d->used_mib) * MIB;
    out->total = d->total_mib * MIB, out->free = out->total - out->used;
    return 0;
}

nvmlReturn_t nvmlDeviceGetAccountingStats(nvmlDevice_t h, unsigned pid, nvmlAccountingStats_t *out) {
    ENTER(h);
    for (int i = 0; i < d->process_count; i++) {
        if (d->processes[i].pid == pid && d->processes[i].peak_mib) {
            out->maxMemoryUsage = d->processes[i].peak_mib * MIB, out->isRunning = 1;
            return 0;
        }
    }
    return (nvmlReturn_t)NOT_SUPPORTED;
}

static nvmlReturn_t list(const struct device *d, unsigned mps, unsigned *count, nvmlProcessInfo_t *out) {
    unsigned room = *count;
    *count = 0;
    for (int i = 0; i < d->process_count; i++) {
        if (d->processes[i].mps == mps && (*count)++ < room) {
            out[*count - 1] = (nvmlProcessInfo_t){d->processes[i].pid, d->processes[i].mib * MIB, d->gi, 0};
        }
    }
    return *count > room ? INSUFFICIENT_SIZE : 0;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t h, unsigned *count, nvmlProcessInfo_t *out) {
    ENTER(h);
    return list(d, 0, count, out);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t h, unsigned *count, nvmlProcessInfo_t *out) {
    ENTER(h);
    return list(d, 1, count, out);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) {
    *out = calloc(1, sizeof(struct sample));
    return 0;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    free(sample);
    return 0;
}

static void take(const struct device *d, nvmlGpmSample_t out) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *(struct sample *)out = (struct sample){now.tv_sec + now.tv_nsec / 1e9, d->sm, d->engine, d->dram};
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t h, nvmlGpmSample_t out) BOARD(REQUIRE(d->gpm, NOT_SUPPORTED); take(d, out))
nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t h, unsigned gi, nvmlGpmSample_t out)
    BOARD(REQUIRE(d->gpm && instance(d, gi), INVALID_ARGUMENT); take(instance(d, gi), out))

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    const struct sample *first = (struct sample *)request->sample1, *second = (struct sample *)request->sample2;
    REQUIRE(request->version == 1 && second->at - first->at > 0.1, INVALID_ARGUMENT);
    /* A driver may touch the whole of the array that its header declares. */
    memset(&request->metrics[476], 0, sizeof request->metrics[0]);
    for (unsigned i = 0; i < request->numMetrics; i++) {
        unsigned id = request->metrics[i].metricId;
        request->metrics[i].value = 100 * (id == 1 ? second->engine : id == 2 ? second->sm : id == 10 ? second->dram : second->sm / 2);
        request->metrics[i].nvmlReturn = id <= 10 ? 0 : NOT_SUPPORTED;
    }
    return 0;
}

/* `fail xid N` makes the GPUs report that XID, once in all. */
nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) {
    *out = (nvmlEventSet_t)devices;
    return 0;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { return set ? 0 : INVALID_ARGUMENT; }
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t h, unsigned long long types, nvmlEventSet_t set)
    BOARD(REQUIRE(set && types == XID_EVENT, INVALID_ARGUMENT))

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned wait_ms) {
    static int reported;
    REQUIRE(set && !wait_ms, INVALID_ARGUMENT);
    REQUIRE(injected("xid") && injected("xid") != reported, TIMEOUT);
    out->eventType = XID_EVENT;
    out->eventData = reported = injected("xid");
    return 0;
}
