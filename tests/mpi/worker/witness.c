/* Kernels that tell what the worker does to them, and that misbehave on request. */
#define _GNU_SOURCE
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "mpitrial.h"

static int asked(const mpitrial_context *context, const char *twist) {
    return strcmp(context->text(context, "twist"), twist) == 0;
}

static int is_last(const mpitrial_context *context) { return context->rank == context->ranks - 1; }

static mpitrial_status setup(const mpitrial_context *context, mpitrial_instance *instance) {
    if (asked(context, "skip-on-one") && is_last(context) && context->size == 2)
        return mpitrial_skip(context, "rank %u has no room", context->rank);
    if (asked(context, "skip-without-reason")) return mpitrial_skip(context, "%s", "");
    if (asked(context, "first-idle") && context->rank == 0) instance->role = MPITRIAL_ROLE_IDLE;
    if (asked(context, "first-thread-idle") && context->thread == 0) instance->role = MPITRIAL_ROLE_IDLE;
    if (asked(context, "timed-start")) instance->start = MPITRIAL_START_TIMED;
    instance->state = (void *)context;
    instance->operations = 1;
    return MPITRIAL_OK;
}

/* ---- "look": what the operating system says to this very thread ---- */

enum { FIRST_CPU, CPUS, POLICY, NICE, PRIORITY, RUNS, PAIR };

static mpitrial_status look(void *state, uint64_t iterations) {
    static __thread int runs;
    const mpitrial_context *context = state;
    struct sched_param parameters;
    cpu_set_t mask;
    int first = 0;
    sched_getaffinity(0, sizeof mask, &mask);
    sched_getparam(0, &parameters);
    while (!CPU_ISSET(first, &mask)) first++;
    context->report(context, FIRST_CPU, asked(context, "nan") && is_last(context) ? NAN : first);
    context->report(context, CPUS, CPU_COUNT(&mask));
    context->report(context, POLICY, sched_getscheduler(0));
    context->report(context, NICE, getpriority(PRIO_PROCESS, 0));
    context->report(context, PRIORITY, parameters.sched_priority);
    context->report(context, RUNS, runs += iterations);
    for (uint32_t to = 0; asked(context, "pairs") && to < context->ranks; to++)
        context->report_pair(context, PAIR, to, 100 * context->rank + to);
    return MPITRIAL_OK;
}

/* ---- "burn": uses `cost` seconds of CPU in each iteration ---- */

static double cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static mpitrial_status burn(void *state, uint64_t iterations) {
    const mpitrial_context *context = state;
    MPI_Comm comm = MPI_Comm_f2c(context->comm);
    if (asked(context, "error-on-one")) {
        if (is_last(context)) return mpitrial_fail(context, "the cable fell out");
        MPI_Barrier(comm);
    }
    if (asked(context, "hang")) {
        FILE *pids = fopen(getenv("WITNESS_PIDS"), "a");
        fprintf(pids, "%d\n", getpid());
        fclose(pids);
        for (;;) pause();
    }
    if (asked(context, "ignore-iterations")) return MPITRIAL_OK;
    double end = cpu_time() + iterations * context->real(context, "cost");
    while (cpu_time() < end) {}
    return MPITRIAL_OK;
}

static mpitrial_status verify(void *state) {
    const mpitrial_context *context = state;
    if (asked(context, "wrong-data") && is_last(context) && context->size == 2)
        return mpitrial_fail(context, "byte 1 is wrong");
    return MPITRIAL_OK;
}

static const mpitrial_param params[] = {
    {sizeof params[0], MPITRIAL_PARAM_TEXT, "twist", "What to do differently", .text_default = ""},
    {sizeof params[0], MPITRIAL_PARAM_DURATION, "cost", "Of an iteration", .real_default = 10e-6, .real_max = 9},
};

#define REPORTED(name) {sizeof(mpitrial_metric), MPITRIAL_SOURCE_REPORTED, name, "", "As its name says.", 0, 0}
static const mpitrial_metric seen[] = {
    REPORTED("first_cpu"), REPORTED("cpu_count"), REPORTED("policy"), REPORTED("nice"),
    REPORTED("priority"),  REPORTED("runs"),      REPORTED("pair"),
};

static const mpitrial_metric timed[] = {
    {sizeof timed[0], MPITRIAL_SOURCE_CLOCK, "time", "s", "Of one iteration.", 0, 0},
    {sizeof timed[0], MPITRIAL_SOURCE_OPERATIONS, "rate", "1/s", "Of all threads.", MPITRIAL_HIGHER_IS_BETTER, 0},
};

#define KERNEL(kernel_name, kernel_timing, kernel_metrics, kernel_run)                                   \
    {.struct_size = sizeof(mpitrial_kernel), .timing = kernel_timing, .name = kernel_name,               \
     .summary = "For tests", .default_sizes = "1", .params = params, .param_count = 2,                   \
     .metrics = kernel_metrics, .metric_count = MPITRIAL_COUNT(kernel_metrics), .default_ranks = 2,      \
     .threaded_level = MPITRIAL_THREAD_FUNNELED, .setup = setup, .run = kernel_run, .verify = verify}

static const mpitrial_kernel kernels[] = {
    KERNEL("look", MPITRIAL_SELF_TIMED, seen, look),
    KERNEL("burn", MPITRIAL_BATCHED, timed, burn),
    KERNEL("burn-once", MPITRIAL_ONE_AT_A_TIME, timed, burn),
};

const mpitrial_plugin mpitrial_entry = {
    sizeof mpitrial_entry, MPITRIAL_VERSION, MPITRIAL_FAMILY, MPITRIAL_COUNT(kernels), kernels, "witness", "1",
};
