/* The plugin interface of mpitrial, version 3. For C99, C++11 and later.
 * SPDX-License-Identifier: MIT
 *
 * A plugin is a shared library that defines one symbol, `mpitrial_entry`, which lists its kernels.
 * A kernel holds only the operation to be measured. The worker, which loads the plugin in each
 * rank, starts and ends MPI, places the threads, synchronises them and reads the clock.
 *
 * How the interface grows
 *   Every struct begins with its own size in bytes, and only ever gains fields at its end. A field
 *   beyond that size counts as zero, and zero always means what held before the field existed. The
 *   elements of an array lie as far apart as the first one's size says. Constants may gain values;
 *   a worker refuses a plugin that uses one it does not know.
 *   A worker runs plugins of its own MPITRIAL_VERSION and of every lower one, and refuses a higher
 *   one before it calls anything. The version rises whenever the context or the instance gains a
 *   field, so a plugin may use every field of the header that it was built with.
 *
 * Who owns what
 *   All that `mpitrial_entry` leads to belongs to the plugin, is constant, and is read before
 *   MPI_Init. The library is never unloaded. A context, its texts and its communicators belong to
 *   the worker. Texts are UTF-8 and end in NUL; the worker copies those that it is given. No
 *   exception, panic or longjmp may leave a callback.
 */
#ifndef MPITRIAL_H
#define MPITRIAL_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define MPITRIAL_VERSION 3

/* The libraries of one family share a binary interface. */
enum { MPITRIAL_FAMILY_NONE = 0, MPITRIAL_FAMILY_OPEN_MPI = 1, MPITRIAL_FAMILY_MPICH = 2 };

/* Define MPITRIAL_NO_MPI for a plugin that makes no MPI calls: it then runs under every MPI. */
#ifdef MPITRIAL_NO_MPI
#define MPITRIAL_FAMILY MPITRIAL_FAMILY_NONE
#else
#include <mpi.h>
#if defined(OPEN_MPI)
#define MPITRIAL_FAMILY MPITRIAL_FAMILY_OPEN_MPI
#elif defined(MPICH) || defined(MPICH_VERSION) || defined(MPICH2)
#define MPITRIAL_FAMILY MPITRIAL_FAMILY_MPICH
#else
#error "this MPI descends from neither Open MPI nor MPICH"
#endif
#endif

#ifdef __GNUC__
#define MPITRIAL_EXPORT __attribute__((visibility("default")))
#define MPITRIAL_PRINTF __attribute__((format(printf, 2, 3)))
#else
#define MPITRIAL_EXPORT
#define MPITRIAL_PRINTF
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* What a callback returns. mpitrial_skip and mpitrial_fail give the reason with it. */
typedef int32_t mpitrial_status;
enum {
    MPITRIAL_OK = 0,
    /* From `setup` and `calibrate` only: this is not available on this machine. One thread's skip
     * holds for all, but it must not leave another rank waiting for a message. */
    MPITRIAL_SKIP = 1,
    /* Fails the cell. One thread may return it alone, even while others wait for it. */
    MPITRIAL_ERROR = 2
};

/* ---- Parameters ------------------------------------------------------------------------------ */

enum {
    MPITRIAL_PARAM_BOOL = 0,     /* integer, 0 or 1; has no range */
    MPITRIAL_PARAM_INT = 1,      /* integer */
    MPITRIAL_PARAM_BYTES = 2,    /* integer; a suite may write "64KiB" */
    MPITRIAL_PARAM_FLOAT = 3,    /* real */
    MPITRIAL_PARAM_DURATION = 4, /* real, in seconds; a suite writes "10ms" */
    MPITRIAL_PARAM_CHOICE = 5,   /* text, one of `choices` */
    MPITRIAL_PARAM_TEXT = 6      /* text */
};

/* `params.NAME` in a suite. Only the fields of its type are read. A range includes both ends, is
 * finite, and holds the default. */
typedef struct mpitrial_param {
    uint32_t struct_size;
    uint32_t type;
    const char *name;
    const char *summary;
    int64_t integer_default, integer_min, integer_max;
    double real_default, real_min, real_max;
    const char *text_default;
    const char *choices; /* such as "warm|cold" */
} mpitrial_param;

/* ---- Metrics --------------------------------------------------------------------------------- */

/* Where a metric's numbers come from. A sample is one call of `run` on every thread that is not
 * idle; `steps`, `bytes` and `operations` are those of mpitrial_instance. */
enum {
    /* A thread's time is how long its `run` took / (iterations * steps). The sample is the longest
     * time of any timed thread of any rank. Where timed threads shared a CPU, all on their host are
     * timed from the first start there. The metric must be named "time", with the unit "s". */
    MPITRIAL_SOURCE_CLOCK = 0,
    /* The sum of `bytes` over all threads of all ranks / steps / the metric named "time", which the
     * kernel must have. A timed thread's own value is its own bytes / steps / its own mean time.
     * Where the sum is 0, the size has no such metric. */
    MPITRIAL_SOURCE_BYTES = 1,
    /* The same with `operations`, which may count anything: a collective's bus bytes, say. */
    MPITRIAL_SOURCE_OPERATIONS = 2,
    /* The sample is what `combine` makes of all values that any thread gave to `report` or
     * `report_pair` during that `run`; nothing is divided by iterations or steps. A thread's own
     * value is the mean over the samples of the same for its own reports. A size has the metric
     * in every sample or in none; anything between fails the cell, and so does a value that is not
     * finite. */
    MPITRIAL_SOURCE_REPORTED = 3,
    /* Like CLOCK, but the mean and the least of the timed threads' times, under any name. */
    MPITRIAL_SOURCE_CLOCK_MEAN = 4,
    MPITRIAL_SOURCE_CLOCK_MIN = 5
};

enum { MPITRIAL_COMBINE_MAX = 0, MPITRIAL_COMBINE_MIN = 1, MPITRIAL_COMBINE_MEAN = 2, MPITRIAL_COMBINE_SUM = 3 };

enum { MPITRIAL_LOWER_IS_BETTER = 0, MPITRIAL_HIGHER_IS_BETTER = 1 };

typedef struct mpitrial_metric {
    uint32_t struct_size;
    uint32_t source;
    const char *name;
    const char *unit;       /* unscaled: "s", "B/s", "1/s", your own, or "" for a pure number */
    const char *definition; /* what exactly the number is, in a sentence */
    uint32_t better;
    uint32_t combine; /* for MPITRIAL_SOURCE_REPORTED */
} mpitrial_metric;

/* ---- What the worker gives a kernel ---------------------------------------------------------- */

/* What the suite's `memory` comes to, at the more demanding of its two ends. */
enum {
    MPITRIAL_MEMORY_HOST = 0,
    /* Host memory from a certain place. Memory that MPI allocates, as for a window, is not that. */
    MPITRIAL_MEMORY_PLACED = 1,
    /* A GPU's. Hand its addresses to MPI and to `copy`, and do not touch it. */
    MPITRIAL_MEMORY_DEVICE = 2
};

/* Which half of `memory = "cuda/host"` a buffer follows. */
enum {
    MPITRIAL_END_BY_RANK = 0, /* the first in the lower half of the ranks, with the middle one */
    MPITRIAL_END_FIRST = 1,   /* for the rank that leads a pair */
    MPITRIAL_END_SECOND = 2
};

/* One for each thread and size. It stays where it is, unchanged, from the call of `setup` until
 * `teardown` returns, or for the call of `calibrate`. Only its own thread may call its functions. */
typedef struct mpitrial_context mpitrial_context;
struct mpitrial_context {
    uint32_t struct_size;
    uint32_t rank, ranks;     /* in both communicators */
    uint32_t thread, threads; /* in this rank; all ranks have equally many */
    uint32_t host;            /* the lowest rank on this rank's host */
    uint32_t host_ranks;      /* how many ranks are on this host */
    uint32_t host_cores;      /* the physical cores that the job may use here, whatever its affinity */
    /* Fortran handles, for MPI_Comm_f2c. `comm` joins the threads with this index, one in each rank;
     * `shared_comm` is one communicator for all threads. The worker sends nothing on either, and
     * an MPI error on either ends the job. */
    int32_t comm, shared_comm;
    uint64_t size;   /* in bytes; 0 for a kernel without `default_sizes` */
    uint64_t work;   /* what `calibrate` found or the suite pinned; otherwise 0 */
    uint64_t memory; /* the bytes that this thread may allocate. Skip a size that needs more */
    uint64_t cache;  /* the bytes in this host's largest cache; 0 if that is unknown */
    const void *data; /* the kernel's `data` */
    /* One slot for all threads of this rank, NULL before each size. What it points to is the
     * kernel's: thread 0 may fill it in `setup`, and then frees it in `teardown`. */
    void **shared;
    void *worker; /* the worker's own */

    /* The clock that times samples: seconds since some moment, which may differ between ranks. */
    double (*now)(void);

    /* The value of a parameter, by the function that its type names. Any other name or type fails
     * the cell, and gives 0 or "". A text lasts as long as the context. */
    int64_t (*integer)(const mpitrial_context *context, const char *name);
    double (*real)(const mpitrial_context *context, const char *name);
    const char *(*text)(const mpitrial_context *context, const char *name);

    /* Why the running callback is about to skip or fail. */
    void (*explain)(const mpitrial_context *context, const char *reason);
    /* Stored with this size's results, such as the peer that was chosen. The last note of thread 0
     * of rank 0 is kept. */
    void (*note)(const mpitrial_context *context, const char *note);

    /* A value for metrics[metric], whose source must be MPITRIAL_SOURCE_REPORTED. Only calls during a
     * sample count; others are ignored. Neither function communicates or takes a lock. */
    void (*report)(const mpitrial_context *context, uint32_t metric, double value);
    /* The same, and the value also belongs to the pair from this rank to the rank `to`. The
     * metric's N x N matrix holds the mean of each pair's values, over all samples and threads. */
    void (*report_pair)(const mpitrial_context *context, uint32_t metric, uint32_t to, double value);

    uint64_t shares_cpus; /* 1 if any two threads of the launch must share a CPU; the same on all ranks */
    double init_time;     /* this rank's seconds in MPI_Init_thread */
    /* This rank's proportional set size in bytes, around that call and now; 0 if it is unknown. */
    uint64_t memory_before_init, memory_after_init;
    uint64_t (*memory_in_use)(void);

    uint64_t memory_kind; /* MPITRIAL_MEMORY_...; the same on all ranks */
    /* Sets `*buffer` to zeroed memory that begins a page, where the suite's `memory` says, and returns
     * NULL. Or it returns the reason to skip, which lasts until the next call. Call it in `setup`. */
    const char *(*allocate)(const mpitrial_context *context, uint64_t bytes, uint32_t end, void **buffer);
    /* Gives such a buffer back, by `teardown` at the latest. NULL is ignored. */
    void (*release)(void *buffer);
    /* Copies between the host's memory and any part of such a buffer, either way, and waits for it. */
    void (*copy)(void *to, const void *from, uint64_t bytes);

    /* Seconds on a clock that is the same on all ranks that are not idle. It is for a self-timed kernel
     * that starts its operations at agreed moments, and may be set anew between samples. It is NaN
     * unless the instance has MPITRIAL_START_TIMED, and in `setup`. */
    double (*common_now)(void);

    /* What `calibrate` found for this cell in this run, where `work` was taken from another cell or
     * run; otherwise 0. Size the work by `work`, and judge how long it should take by this. */
    uint64_t own_calibration;
};

/* ---- Kernels --------------------------------------------------------------------------------- */

/* In every mode, the threads that are not idle are synchronised before each sample, and all get the
 * same `iterations`. Warming up is made of samples that are thrown away. */
enum {
    /* The worker chooses so many iterations that reading the clock does not matter. */
    MPITRIAL_BATCHED = 0,
    /* A sample is one iteration. For operations that would overlap in a loop, as broadcasts do. */
    MPITRIAL_ONE_AT_A_TIME = 1,
    /* A sample is one iteration, in which the kernel reads `now` and reports values itself. */
    MPITRIAL_SELF_TIMED = 2
};

enum {
    /* A thread reads the clock as it leaves a barrier, which ranks do up to a latency apart. Batches that
     * send between hosts get the timed start instead. */
    MPITRIAL_START_BARRIER = 0,
    /* Threads wait for an agreed moment on synchronised clocks, and are timed from that moment. */
    MPITRIAL_START_TIMED = 1
};

enum {
    MPITRIAL_ROLE_TIMED = 0,
    /* Runs, but its time does not count: the far end of a ping-pong. */
    MPITRIAL_ROLE_SERVING = 1,
    /* Gets no call between `setup` and `teardown`, and sleeps, so that it takes no CPU from others. */
    MPITRIAL_ROLE_IDLE = 2
};

/* What `setup` says about one thread at one size. The worker fills in the values in brackets first.
 * `timing`, `start` and `steps` must be the same on all threads that are not idle, and at least one
 * thread must be timed. */
typedef struct mpitrial_instance {
    uint32_t struct_size;
    uint32_t role;     /* [MPITRIAL_ROLE_TIMED] */
    uint32_t timing;   /* [the kernel's] A batched kernel may change it to MPITRIAL_ONE_AT_A_TIME */
    uint32_t start;    /* [MPITRIAL_START_BARRIER] */
    void *state;       /* [NULL] The kernel's own; the other callbacks get it */
    double steps;      /* [1] The parts of an iteration that "time" is for: 2 halves of a round trip.
                        * More than 2 count as that many operations towards those that a launch must time */
    double bytes;      /* [0] This thread's share of the bytes in one whole iteration */
    double operations; /* [0] This thread's share of the operations in one whole iteration */
} mpitrial_instance;

enum {
    MPITRIAL_THREAD_SINGLE = 0,
    MPITRIAL_THREAD_FUNNELED = 1,
    MPITRIAL_THREAD_SERIALIZED = 2,
    MPITRIAL_THREAD_MULTIPLE = 3
};

/* How a kernel's data travels, for the checks of its results. */
enum {
    MPITRIAL_TRAFFIC_MESSAGES = 0,
    /* Messages, of which a bandwidth between two ranks counts one direction at a time. */
    MPITRIAL_TRAFFIC_ONE_WAY = 1,
    /* Through windows, which within a host may bypass the transport that messages take. */
    MPITRIAL_TRAFFIC_ONE_SIDED = 2,
    /* It stays in its rank, so no link limits its bandwidth. */
    MPITRIAL_TRAFFIC_NONE = 3
};

/* Where a kernel gets the buffers that it measures with, and so which `memory` it can run under. */
enum {
    /* From anywhere, or it has none. Only "host". */
    MPITRIAL_BUFFERS_OWN = 0,
    /* All from the context's `allocate`, and it touches them itself. Any but a GPU's. */
    MPITRIAL_BUFFERS_ADDRESSABLE = 1,
    /* All from `allocate`, and only MPI and `copy` touch them. Any. */
    MPITRIAL_BUFFERS_ANYWHERE = 2
};

/* For each size, each thread calls: setup, then (reset, run) for each sample, verify, teardown. All
 * calls for one `state` come from one thread; thread 0 is the one that started MPI. Every callback
 * is collective: `setup` and `teardown` over all ranks, the others over the threads that are not
 * idle. None may leave a message or a request open. Only `setup` and `run` are required. */
typedef struct mpitrial_kernel {
    uint32_t struct_size;
    uint32_t timing;
    /* Names of kernels, parameters and metrics are made of letters, digits, '-' and '_', and each is
     * the only one of its kind in its plugin or kernel. */
    const char *name;
    const char *summary;
    const char *default_sizes; /* a sweep such as "1..4MiB *2"; NULL if the kernel has no size */
    const mpitrial_param *params;
    const mpitrial_metric *metrics; /* at least one; gates test the first, and reports lead with it */
    uint32_t param_count, metric_count;
    uint32_t min_ranks;     /* 0: one is enough */
    uint32_t max_ranks;     /* 0: no limit */
    uint32_t default_ranks; /* 0: one for each core */
    uint32_t thread_level;  /* what it needs with one thread */
    /* What it needs with several; MPITRIAL_THREAD_SINGLE if it does not support them. The kernel
     * keeps to that level: under FUNNELED, only thread 0 calls MPI. */
    uint32_t threaded_level;
    uint32_t reserved; /* 0 */
    const void *data;  /* for the callbacks, so that several kernels can share them */

    /* Allocates and touches buffers, and fills in `instance`. A rank's threads take turns, from
     * thread 0 up; once any rank has skipped, later threads are left out. Unless it returns
     * MPITRIAL_OK it frees what it allocated, since no `teardown` follows. */
    mpitrial_status (*setup)(const mpitrial_context *context, mpitrial_instance *instance);
    /* Does the operation `iterations` times, at least once. Nothing else is timed. */
    mpitrial_status (*run)(void *state, uint64_t iterations);
    /* Before each sample and its synchronisation. */
    mpitrial_status (*reset)(void *state);
    /* Checks the data, once, after the last sample has ended on all threads of this rank. It may
     * communicate: to do the operation once more on fresh data, say. */
    mpitrial_status (*verify)(void *state);
    /* Frees `state`. A rank's threads take turns, down to thread 0. After an error it may never be
     * called, and after a skip only where `setup` succeeded: it must not communicate then. */
    mpitrial_status (*teardown)(void *state);
    /* Sizes the kernel's work, once for a run, in a launch of its own: on thread 0 of every rank,
     * without `setup`. Rank 0's `*work`, which must not be 0, becomes the context's `work` in all the
     * cells that are compared. */
    mpitrial_status (*calibrate)(const mpitrial_context *context, uint64_t *work);
    uint32_t traffic;
    uint32_t buffers;
} mpitrial_kernel;

typedef struct mpitrial_plugin {
    uint32_t struct_size;
    uint32_t interface_version; /* MPITRIAL_VERSION */
    uint32_t family;            /* MPITRIAL_FAMILY */
    uint32_t kernel_count;
    const mpitrial_kernel *kernels;
    const char *name;
    const char *version; /* the plugin's own; results record it */
} mpitrial_plugin;

MPITRIAL_EXPORT extern const mpitrial_plugin mpitrial_entry;

/* ---- Conveniences, which are no part of the binary interface --------------------------------- */

#define MPITRIAL_COUNT(array) ((uint32_t)(sizeof(array) / sizeof((array)[0])))

static inline void mpitrial_explain(const mpitrial_context *context, const char *format, va_list arguments) {
    char reason[512];
    vsnprintf(reason, sizeof reason, format, arguments);
    context->explain(context, reason);
}

/* return mpitrial_skip(context, "needs %d ranks", 4); */
MPITRIAL_PRINTF static inline mpitrial_status mpitrial_skip(const mpitrial_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mpitrial_explain(context, format, arguments);
    va_end(arguments);
    return MPITRIAL_SKIP;
}

/* return mpitrial_fail(context, "byte %zu is wrong", at); */
MPITRIAL_PRINTF static inline mpitrial_status mpitrial_fail(const mpitrial_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mpitrial_explain(context, format, arguments);
    va_end(arguments);
    return MPITRIAL_ERROR;
}

#ifdef __cplusplus
}
#endif

#endif
