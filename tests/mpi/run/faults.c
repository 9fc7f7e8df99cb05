/* A kernel that goes wrong as its parameter says, on rank 1 and from the size 64 on. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpitrial.h"

static const mpitrial_context *context;
static const char *fault;
static int received;

static int strikes(const char *name) { return context->rank == 1 && context->size >= 64 && !strcmp(fault, name); }

static mpitrial_status setup(const mpitrial_context *given, mpitrial_instance *instance) {
    (void)instance;
    context = given;
    fault = context->text(context, "fault");
    if (strikes("crash")) raise(SIGSEGV);
    if (strikes("exit")) _exit(0);
    if (strikes("hang")) {
        /* Tells a test that the launch is under way. */
        FILE *sign = getenv("SIGN") ? fopen(getenv("SIGN"), "w") : NULL;
        if (sign) fclose(sign);
        for (;;) pause();
    }
    return MPITRIAL_OK;
}

static mpitrial_status run(void *state, uint64_t iterations) {
    (void)state;
    int sent = strikes("wrong") ? 2 : 1;
    while (iterations--) MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, MPI_Comm_f2c(context->comm));
    return MPITRIAL_OK;
}

static mpitrial_status verify(void *state) {
    (void)state;
    return received == (int)context->ranks ? MPITRIAL_OK : mpitrial_fail(context, "wrong data: the sum is %d", received);
}

static const mpitrial_param params[] = {{
    .struct_size = sizeof(mpitrial_param),
    .type = MPITRIAL_PARAM_CHOICE,
    .name = "fault",
    .summary = "what goes wrong",
    .text_default = "none",
    .choices = "none|crash|exit|hang|wrong",
}};

static const mpitrial_metric metrics[] = {
    {.struct_size = sizeof(mpitrial_metric), .name = "time", .unit = "s", .definition = "one sum"},
};

static const mpitrial_kernel kernels[] = {{
    .struct_size = sizeof(mpitrial_kernel),
    .name = "sum",
    .summary = "sums a number from each rank",
    .default_sizes = "8..64 *8",
    .params = params,
    .metrics = metrics,
    .param_count = 1,
    .metric_count = 1,
    .default_ranks = 2,
    .setup = setup,
    .run = run,
    .verify = verify,
}};

const mpitrial_plugin mpitrial_entry = {
    .struct_size = sizeof(mpitrial_plugin),
    .interface_version = MPITRIAL_VERSION,
    .family = MPITRIAL_FAMILY,
    .kernel_count = 1,
    .kernels = kernels,
    .name = "faults",
    .version = "1",
};
