/* A kernel and a program that write down what /proc says of their CPUs and memory, without mpitrial's help.
 * Each rank appends a line to the file WITNESS.RANK: its CPUs, and then its buffer's entry in numa_maps. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpitrial.h"

enum { LINE = 4096 };

static void testify(int rank, const void *buffer) {
    char line[LINE], cpus[LINE] = "", mapping[LINE] = "";
    FILE *status = fopen("/proc/thread-self/status", "r");
    while (fgets(line, LINE, status)) sscanf(line, "Cpus_allowed_list: %s", cpus);
    fclose(status);
    /* Mappings are listed by their start, so the last one that starts at or below the buffer holds it. */
    FILE *maps = fopen("/proc/thread-self/numa_maps", "r");
    while (fgets(line, LINE, maps) && strtoul(line, NULL, 16) <= (unsigned long)buffer) sscanf(line, "%*s %[^\n]", mapping);
    fclose(maps);
    char path[LINE];
    snprintf(path, LINE, "%s.%d", getenv("WITNESS"), rank);
    FILE *out = fopen(path, "a");
    fprintf(out, "%s %s\n", cpus, mapping);
    fclose(out);
}

struct state {
    const mpitrial_context *context;
    void *buffer;
};

static mpitrial_status setup(const mpitrial_context *context, mpitrial_instance *instance) {
    void *buffer = NULL;
    const char *lack = context->allocate(context, context->size, MPITRIAL_END_BY_RANK, &buffer);
    if (lack) return mpitrial_skip(context, "%s", lack);
    testify(context->rank, buffer);
    struct state *state = instance->state = malloc(sizeof *state);
    *state = (struct state){context, buffer};
    return MPITRIAL_OK;
}

static mpitrial_status run(void *opaque, uint64_t iterations) {
    struct state *state = opaque;
    volatile char *first = state->buffer;
    while (iterations--) ++*first;
    return MPITRIAL_OK;
}

static mpitrial_status teardown(void *opaque) {
    struct state *state = opaque;
    state->context->release(state->buffer);
    free(state);
    return MPITRIAL_OK;
}

static const mpitrial_metric TIME = {sizeof TIME, MPITRIAL_SOURCE_CLOCK, "time", "s", "one increment"};

static const mpitrial_kernel KERNEL = {.struct_size = sizeof KERNEL, .name = "touch", .metrics = &TIME, .metric_count = 1,
                                       .default_sizes = "1MiB", .setup = setup, .run = run, .teardown = teardown,
                                       .buffers = MPITRIAL_BUFFERS_ADDRESSABLE};

const mpitrial_plugin mpitrial_entry = {sizeof mpitrial_entry, MPITRIAL_VERSION, MPITRIAL_FAMILY, 1, &KERNEL, "witness", "1"};

int main(void) {
    static char buffer[1 << 16];
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(buffer, 1, sizeof buffer);
    testify(rank, buffer + sizeof buffer / 2);
    return MPI_Finalize();
}
