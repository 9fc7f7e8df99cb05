/* Preloaded into ranks, to count what the worker allocates, reads from the clock and sends.
 * It is also a plugin, whose kernel fails if the worker does any of that inside a timed batch. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "mpitrial.h"

#define OWN static __thread __attribute__((tls_model("initial-exec")))
OWN long allocations, clock_reads, allocations_at_clock, allocations_after_run, faults;
OWN int just_ran;
static long held, most_held, sent;

/* Whether a call comes from the program itself, and not from MPI or a plugin. */
static int in_worker(void *address) {
    struct dl_find_object caller, program;
    return _dl_find_object(address, &caller) == 0 && _dl_find_object((void *)getauxval(AT_ENTRY), &program) == 0 &&
           caller.dlfo_link_map == program.dlfo_link_map;
}
#define FROM_WORKER in_worker(__builtin_return_address(0))

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

static void *note(void *block, int from_worker) {
    allocations++;
    if (from_worker && (held += malloc_usable_size(block)) > most_held) most_held = held;
    return block;
}

void *malloc(size_t bytes) { return note(__libc_malloc(bytes), FROM_WORKER); }
void *calloc(size_t count, size_t bytes) { return note(__libc_calloc(count, bytes), FROM_WORKER); }

int posix_memalign(void **block, size_t alignment, size_t bytes) {
    *block = note(__libc_memalign(alignment, bytes), FROM_WORKER);
    return !*block;
}

void *realloc(void *block, size_t bytes) {
    if (FROM_WORKER) held -= malloc_usable_size(block);
    return note(__libc_realloc(block, bytes), FROM_WORKER);
}

void free(void *block) {
    if (FROM_WORKER) held -= malloc_usable_size(block);
    __libc_free(block);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    faults += just_ran && allocations != allocations_after_run;
    just_ran = 0;
    allocations_at_clock = allocations;
    clock_reads++;
    return syscall(SYS_clock_gettime, clock, time);
}

/* Oversubscribed, the worker sends everything through these; it counts in bytes. */
int MPI_Isend(const void *from, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    if (FROM_WORKER) sent += count;
    return PMPI_Isend(from, count, type, to, tag, comm, request);
}

int MPI_Igather(const void *from, int count, MPI_Datatype type, void *to, int each, MPI_Datatype to_type, int root,
                MPI_Comm comm, MPI_Request *request) {
    if (FROM_WORKER) sent += count;
    return PMPI_Igather(from, count, type, to, each, to_type, root, comm, request);
}

int MPI_Iallgather(const void *from, int count, MPI_Datatype type, void *to, int each, MPI_Datatype to_type,
                   MPI_Comm comm, MPI_Request *request) {
    int ranks;
    PMPI_Comm_size(comm, &ranks);
    if (FROM_WORKER) sent += (long)count * (ranks - 1);
    return PMPI_Iallgather(from, count, type, to, each, to_type, comm, request);
}

/* The last collective comes before the worker says that it is done, so the file is complete by then. */
int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request) {
    char path[4096];
    int rank, ranks;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (getenv("TALLY_FOLDER")) {
        snprintf(path, sizeof path, "%s/%d-%d", getenv("TALLY_FOLDER"), ranks, rank);
        FILE *file = fopen(path, "w");
        fprintf(file, "%ld %ld", most_held, sent);
        fclose(file);
    }
    return PMPI_Ibarrier(comm, request);
}

static mpitrial_status setup(const mpitrial_context *context, mpitrial_instance *instance) {
    instance->state = (void *)context;
    return MPITRIAL_OK;
}

static mpitrial_status run(void *state, uint64_t iterations) {
    const mpitrial_context *context = state;
    long reads = clock_reads;
    while (iterations--) {
        context->report(context, 1, 1.0);
        context->report_pair(context, 1, 0, context->integer(context, "one"));
    }
    faults += allocations != allocations_at_clock || clock_reads != reads;
    allocations_after_run = allocations;
    just_ran = 1;
    return MPITRIAL_OK;
}

static mpitrial_status verify(void *state) {
    if (!allocations || !clock_reads) return mpitrial_fail(state, "nothing was counted: is this file preloaded?");
    return faults ? mpitrial_fail(state, "%ld batches allocated or read the clock", faults) : MPITRIAL_OK;
}

static const mpitrial_param one = {sizeof one, MPITRIAL_PARAM_INT, "one", "1", 1, 1, 1};
static const mpitrial_metric metrics[] = {
    {sizeof metrics[0], MPITRIAL_SOURCE_CLOCK, "time", "s", "Of two reports.", 0, 0},
    {sizeof metrics[0], MPITRIAL_SOURCE_REPORTED, "one", "", "1.", 0, 0},
};
static const mpitrial_kernel kernel = {
    .struct_size = sizeof kernel, .name = "quiet", .summary = "For tests", .params = &one, .param_count = 1,
    .metrics = metrics, .metric_count = 2, .threaded_level = MPITRIAL_THREAD_FUNNELED,
    .setup = setup, .run = run, .verify = verify,
};
const mpitrial_plugin mpitrial_entry = {sizeof mpitrial_entry, MPITRIAL_VERSION, MPITRIAL_FAMILY, 1, &kernel, "tally", "1"};
