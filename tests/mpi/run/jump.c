/* A kernel that reports the times of a link whose latency triples from the size `at` on. */
#define MPITRIAL_NO_MPI
#include "mpitrial.h"

static mpitrial_status setup(const mpitrial_context *context, mpitrial_instance *instance) {
    instance->state = (void *)context;
    return MPITRIAL_OK;
}

static mpitrial_status run(void *state, uint64_t iterations) {
    const mpitrial_context *context = state;
    (void)iterations;
    double latency = (int64_t)context->size < context->integer(context, "at") ? 1e-6 : 3e-6;
    context->report(context, 0, latency + (double)context->size / 1e10);
    return MPITRIAL_OK;
}

static const mpitrial_param params[] = {
    {.struct_size = sizeof(mpitrial_param), .type = MPITRIAL_PARAM_BYTES, .name = "at", .summary = "where it jumps", .integer_max = 1 << 30},
};

static const mpitrial_metric metrics[] = {
    {.struct_size = sizeof(mpitrial_metric), .source = MPITRIAL_SOURCE_REPORTED, .name = "time", .unit = "s", .definition = "made up"},
};

static const mpitrial_kernel kernels[] = {{
    .struct_size = sizeof(mpitrial_kernel),
    .timing = MPITRIAL_SELF_TIMED,
    .name = "jump",
    .summary = "a sweep with one jump",
    .default_sizes = "8",
    .params = params,
    .metrics = metrics,
    .param_count = 1,
    .metric_count = 1,
    .default_ranks = 1,
    .setup = setup,
    .run = run,
}};

const mpitrial_plugin mpitrial_entry = {
    .struct_size = sizeof(mpitrial_plugin),
    .interface_version = MPITRIAL_VERSION,
    .family = MPITRIAL_FAMILY,
    .kernel_count = 1,
    .kernels = kernels,
    .name = "jump",
    .version = "1",
};
