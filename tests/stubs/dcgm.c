/* A stand-in for libdcgm.so.4 and the nv-hostengine behind it. Entity ids differ from NVML's, as the real ones do. */
#include <stdint.h>
#include <time.h>

#include "scenario.h"

enum { GPU = 1, GPU_INSTANCE = 4, UUID_FIELD = 54, WRONG_VERSION = -12, NOT_WATCHED = -16, GROUP_INCOMPATIBLE = -23, FIRST_ID = 20 };
enum { DUPLICATE_KEY = -26, MAX_LIMIT = -24, MAX_FIELD_GROUPS = 64 };

typedef struct {
    unsigned kind, id;
} entity_t;
typedef struct {
    unsigned version, count;
    struct {
        entity_t entity, parent;
        char uuid[128];
        unsigned gpu_index, instance_id, rest[3];
    } entries[448];
} hierarchy_t;
typedef struct {
    unsigned version;
    entity_t entity;
    unsigned short field, type;
    int status;
    unsigned unused;
    int64_t timestamp;
    union {
        double number;
        char text[4096];
    } value;
} value_t;

/* For each device, the connection whose group it is in. Handles count from 1. */
static uintptr_t grouped[80], last_handle;
static int watched[80];
/* The field groups, each with the connection that made it. The host engine refuses a name that is in use. */
static struct {
    uintptr_t owner;
    char name[256];
} field_groups[MAX_FIELD_GROUPS];

static const struct device *board(int i) { return devices[i].is_gpu ? &devices[i] : devices[i].parent; }

int dcgmInit(void) { return 0; }

int dcgmConnect_v2(const char *address, const unsigned *params, uintptr_t *handle) {
    load();
    *handle = ++last_handle;
    return params[0] == 0x02000010 ? injected(__func__) : WRONG_VERSION;
}

int dcgmDisconnect(uintptr_t handle) {
    for (int i = 0; i < 80; i++) {
        if (grouped[i] == handle) grouped[i] = watched[i] = 0;
    }
    for (int i = 0; i < MAX_FIELD_GROUPS; i++) {
        if (field_groups[i].owner == handle) field_groups[i].owner = 0;
    }
    return 0;
}

int dcgmGetAllSupportedDevices(uintptr_t handle, unsigned *ids, int *count) {
    load();
    *count = 0;
    for (int i = 0; i < device_count; i++) {
        if (devices[i].is_gpu) ids[(*count)++] = FIRST_ID + i;
    }
    return injected(__func__);
}

int dcgmGetGpuInstanceHierarchy(uintptr_t handle, hierarchy_t *out) {
    if (out->version != 0x02011f08 || sizeof *out != 73480) return WRONG_VERSION;
    for (int i = 0; i < device_count; i++) {
        if (!devices[i].is_gpu) {
            out->entries[out->count].entity = (entity_t){GPU_INSTANCE, FIRST_ID + i};
            out->entries[out->count].instance_id = devices[i].gi;
            strcpy(out->entries[out->count++].uuid, devices[i].parent->uuid);
        }
    }
    return 0;
}

int dcgmGroupCreate(uintptr_t handle, int type, const char *name, uintptr_t *group) { return *group = 0; }

int dcgmGroupAddEntity(uintptr_t handle, uintptr_t group, unsigned kind, unsigned id) {
    grouped[id - FIRST_ID] = handle;
    return 0;
}

int dcgmFieldGroupCreate(uintptr_t handle, int count, const unsigned short *ids, const char *name, uintptr_t *group) {
    int unused = -1;
    for (int i = 0; i < MAX_FIELD_GROUPS; i++) {
        if (!field_groups[i].owner) unused = i;
        else if (!strcmp(field_groups[i].name, name)) return DUPLICATE_KEY;
    }
    if (unused < 0) return MAX_LIMIT;
    field_groups[unused].owner = handle;
    snprintf(field_groups[unused].name, sizeof field_groups[unused].name, "%s", name);
    *group = unused;
    return 0;
}

int dcgmWatchFields(uintptr_t handle, uintptr_t group, uintptr_t fields, int64_t interval, double keep, int samples) {
    const struct device *first = NULL;
    for (int i = 0; i < device_count; i++) {
        if (grouped[i] != handle) continue;
        first = first ? first : board(i);
        if (first->pci_id != board(i)->pci_id) return GROUP_INCOMPATIBLE;
        watched[i] = !injected(__func__);
    }
    return injected(__func__);
}

int dcgmUpdateAllFields(uintptr_t handle, int wait) { return 0; }

/* `fail blank 1` pauses profiling, and `fail frozen 1` stops the updates. */
int dcgmEntitiesGetLatestValues(uintptr_t handle, const entity_t *entities, unsigned count, const unsigned short *fields,
                                unsigned field_count, unsigned flags, value_t *out) {
    for (unsigned n = 0; n < count * field_count; n++, out++) {
        const struct device *d = &devices[entities[n / field_count].id - FIRST_ID];
        if (out->version != 0x02001020 || sizeof *out != 4128) return WRONG_VERSION;
        out->entity = entities[n / field_count], out->field = fields[n % field_count];
        out->timestamp = (time(NULL) - 600 * injected("frozen")) * 1000000LL;
        if (out->field == UUID_FIELD && flags == 1) {
            out->type = 's';
            strcpy(out->value.text, d->uuid);
            continue;
        }
        out->type = 'd';
        out->status = watched[d - devices] ? 0 : NOT_WATCHED;
        out->value.number = out->field == 1001 ? d->engine : out->field == 1002 ? d->sm : out->field == 1005 ? d->dram : d->sm / 2;
        if (injected("blank")) out->value.number = 140737488355328.0;
    }
    return 0;
}
