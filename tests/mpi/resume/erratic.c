/* A kernel whose launches go as a script says. In the folder $ERRATIC, the file `script` has a letter for
 * each launch, and `count` grows by one with each. The metric `number` tells the launches apart. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpitrial.h"

#ifndef FACTOR
#define FACTOR 1
#endif

static const mpitrial_context *context;
static long number;
static char letter;

static mpitrial_status setup(const mpitrial_context *given, mpitrial_instance *instance) {
    (void)instance;
    context = given;
    if (context->rank != 0) return MPITRIAL_OK;
    int folder = open(getenv("ERRATIC"), O_RDONLY);
    int count = openat(folder, "count", O_WRONLY | O_APPEND | O_CREAT, 0644);
    if (write(count, "x", 1) != 1) abort();
    number = lseek(count, 0, SEEK_CUR);
    if (pread(openat(folder, "script", O_RDONLY), &letter, 1, number - 1) != 1) letter = '.';
    if (letter == 'c' || letter == 'D') {
        if (letter == 'D' && !fork() && setsid()) execl("/bin/sleep", "sleep", "600", NULL);
        raise(SIGSEGV);
    }
    if (letter == 'h') for (;;) pause();
    if (letter == 's') sleep(1);
    if ((letter == 'k' || letter == 'd') && !fork()) {
        if (letter == 'd' && setsid() && fork()) _exit(0);
        execl("/bin/sleep", "sleep", "600", NULL);
    }
    return MPITRIAL_OK;
}

static mpitrial_status run(void *state, uint64_t iterations) {
    (void)state, (void)iterations;
    const char *value = getenv("ERRATIC_VALUE");
    context->report(context, 0, FACTOR * (value ? atof(value) : 1));
    context->report(context, 1, number);
    return MPITRIAL_OK;
}

static mpitrial_status verify(void *state) {
    (void)state;
    return letter == 'w' ? mpitrial_fail(context, "wrong \033[2Jdata") : MPITRIAL_OK;
}

static const mpitrial_param params[] = {
    {.struct_size = sizeof(mpitrial_param), .type = MPITRIAL_PARAM_TEXT, .name = "side", .summary = "unused", .text_default = "a"},
};

static const mpitrial_metric metrics[] = {
    {sizeof(mpitrial_metric), MPITRIAL_SOURCE_REPORTED, "cost", "s", "$ERRATIC_VALUE", MPITRIAL_LOWER_IS_BETTER, MPITRIAL_COMBINE_MAX},
    {sizeof(mpitrial_metric), MPITRIAL_SOURCE_REPORTED, "number", "", "of the launch", MPITRIAL_LOWER_IS_BETTER, MPITRIAL_COMBINE_MAX},
};

static const mpitrial_kernel kernels[] = {{
    .struct_size = sizeof(mpitrial_kernel),
    .timing = MPITRIAL_SELF_TIMED,
    .name = "k",
    .summary = "goes as scripted",
    .params = params,
    .metrics = metrics,
    .param_count = 1,
    .metric_count = 2,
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
    .name = "erratic",
    .version = "1",
};
