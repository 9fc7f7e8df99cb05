/* A vendor's kernels in C: one that takes its buffers from the worker, and one that only says that it does. */
#include <stdlib.h>
#include <string.h>

#include "mpitrial.h"

struct state {
    const mpitrial_context *context;
    void *buffer;
};

static const char TEXT[8] = "arrived";

static mpitrial_status setup(const mpitrial_context *context, mpitrial_instance *instance) {
    void *buffer = NULL;
    const char *lack = context->data ? NULL : context->allocate(context, sizeof TEXT, MPITRIAL_END_BY_RANK, &buffer);
    if (lack) return mpitrial_skip(context, "%s", lack);
    if (buffer && context->rank == 0) context->copy(buffer, TEXT, sizeof TEXT);
    struct state *state = instance->state = malloc(sizeof *state);
    *state = (struct state){context, buffer};
    return MPITRIAL_OK;
}

static mpitrial_status run(void *opaque, uint64_t iterations) {
    struct state *state = opaque;
    MPI_Comm comm = MPI_Comm_f2c(state->context->comm);
    while (iterations--) {
        if (state->context->rank == 0) MPI_Send(state->buffer, sizeof TEXT, MPI_BYTE, 1, 0, comm);
        else MPI_Recv(state->buffer, sizeof TEXT, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    }
    return MPITRIAL_OK;
}

static mpitrial_status verify(void *opaque) {
    struct state *state = opaque;
    char found[sizeof TEXT];
    state->context->copy(found, state->buffer, sizeof found);
    return memcmp(found, TEXT, sizeof TEXT) ? mpitrial_fail(state->context, "wrong data") : MPITRIAL_OK;
}

static mpitrial_status teardown(void *opaque) {
    struct state *state = opaque;
    state->context->release(state->buffer);
    free(state);
    return MPITRIAL_OK;
}

static const mpitrial_metric TIME = {sizeof TIME, MPITRIAL_SOURCE_CLOCK, "time", "s", "one message"};

#define KERNEL                                                                                           \
    .struct_size = sizeof(mpitrial_kernel), .metrics = &TIME, .metric_count = 1, .setup = setup, .run = run, \
    .verify = verify, .teardown = teardown, .buffers = MPITRIAL_BUFFERS_ANYWHERE

static const mpitrial_kernel KERNELS[] = {{KERNEL, .name = "send"}, {KERNEL, .name = "pretends", .data = TEXT}};

const mpitrial_plugin mpitrial_entry = {sizeof mpitrial_entry, MPITRIAL_VERSION, MPITRIAL_FAMILY, 2, KERNELS, "acme", "1"};
