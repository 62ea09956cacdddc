/* A simulated node, read from the file named by STUB_SCENARIO. One statement to a line:
 *
 *   gpu UUID PCI_ID MIG GPM WATTS NAME...
 *   device SLOT GI UUID PROFILE SMS START USED_MIB TOTAL_MIB SM ENGINE DRAM    (slot -1 is the whole GPU)
 *   process PID MIB MPS [PEAK_MIB]    (a peak turns accounting on)
 *   lost                  (the GPU above)
 *   fail FUNCTION CODE    (code 1000 hangs until the statement is gone)
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HANG 1000
#define MIB (1024ULL * 1024ULL)

struct process {
    unsigned pid, mib, mps, peak_mib;
};

struct device {
    int is_gpu, slot, mig, gpm, lost, process_count;
    unsigned gi, pci_id, watts, sms, start, used_mib, total_mib;
    double sm, engine, dram;
    char uuid[96], name[96];
    struct device *parent;
    struct process processes[16];
};

static struct device devices[80];
static int device_count, failure_code;
static char failing[64];

static void load(void) {
    FILE *file = fopen(getenv("STUB_SCENARIO"), "r");
    char line[256], profile[32];
    struct device *gpu = NULL, *last = NULL, read;
    struct process process;
    device_count = failing[0] = 0;
    while (file && device_count < 80 && fgets(line, sizeof line, file)) {
        memset(&read, 0, sizeof read);
        process.peak_mib = 0;
        if (sscanf(line, " gpu %95s %x %d %d %u %60[^\n]", read.uuid, &read.pci_id, &read.mig, &read.gpm, &read.watts,
                   read.name) == 6) {
            read.is_gpu = 1;
            gpu = last = &devices[device_count++];
            *gpu = read;
        } else if (gpu && sscanf(line, " device %d %u %95s %31s %u %u %u %u %lf %lf %lf", &read.slot, &read.gi, read.uuid,
                                 profile, &read.sms, &read.start, &read.used_mib, &read.total_mib, &read.sm,
                                 &read.engine, &read.dram) == 11) {
            if (read.slot < 0) {
                gpu->used_mib = read.used_mib, gpu->total_mib = read.total_mib;
                gpu->sm = read.sm, gpu->engine = read.engine, gpu->dram = read.dram;
            } else {
                snprintf(read.name, sizeof read.name, "%.58s MIG %s", gpu->name, profile);
                read.parent = gpu;
                last = &devices[device_count++];
                *last = read;
            }
        } else if (last && sscanf(line, " process %u %u %u %u", &process.pid, &process.mib, &process.mps,
                                  &process.peak_mib) >= 3) {
            last->processes[last->process_count++ % 16] = process;
        } else if (gpu && strstr(line, "lost")) {
            gpu->lost = 1;
        } else {
            sscanf(line, " fail %63s %d", failing, &failure_code);
        }
    }
    if (file) {
        fclose(file);
    }
}

/* The code with which the scenario makes a function fail, or 0. */
static int injected(const char *function) {
    while (!strcmp(failing, function) && failure_code == HANG) {
        usleep(20000);
        load();
    }
    return strcmp(failing, function) ? 0 : failure_code;
}
