/* Preloaded into the ranks, this plants the fault that $FAULT names. It leaves alone all calls but
 * those that a bundled plugin makes.
 *
 *   corrupt      the last byte that each call receives is wrong; a barrier holds nobody back; and
 *                the memory of `spin`, `stream` and `counter` changes under them
 *   stale        only the first message arrives
 *   late         rank 1 is DELAY late for each collective
 *   link         each send from rank $FROM to rank $TO takes DELAY longer
 *   offload      MPI_Iallreduce is done DELAY after its start, whatever the rank does meanwhile
 *   lazy         MPI_Iallreduce takes DELAY inside its MPI_Wait
 *   gaps         a receive with a derived type also writes the byte after its first block
 *   allocations  each allocation appends a byte to the file $TALLY
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define DELAY_US 20000
#define SPIN_MEMORY 77776
#define STREAM_ARRAY (19 * 4096)
#define COUNTER_LINE 128

/* The loader allocates before it can say whom an address belongs to. */
static int started;
char *ballast;

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    int status = PMPI_Init_thread(argc, argv, required, provided);
    if (getenv("HEAVY_INIT")) {
        ballast = memset(malloc(64 << 20), 1, 64 << 20);
        usleep(10 * DELAY_US);
    }
    started = 1;
    return status;
}

/* Whether the code at this address lies in the bundled plugin of this name. */
static int is_in_plugin(void *caller, const char *plugin) {
    struct dl_find_object object;
    if (!started || _dl_find_object(caller, &object)) return 0;
    const char *file = strrchr(object.dlfo_link_map->l_name, '/');
    return file && strstr(file, plugin);
}

static int planted(const char *fault, void *caller) {
    if (!started) return 0;
    const char *wanted = getenv("FAULT"), *plugins[] = {"p2p", "collective", "threads", "compute"};
    if (!wanted || strcmp(wanted, fault)) return 0;
    for (int plugin = 0; plugin < 4; plugin++)
        if (is_in_plugin(caller, plugins[plugin])) return 1;
    return 0;
}
#define PLANTED(fault) planted(fault, __builtin_return_address(0))

static int rank_in(MPI_Comm comm) {
    int rank;
    PMPI_Comm_rank(comm, &rank);
    return rank;
}

static int ranks_in(MPI_Comm comm) {
    int ranks;
    PMPI_Comm_size(comm, &ranks);
    return ranks;
}

static size_t bytes_of(int count, MPI_Datatype type) {
    int size;
    PMPI_Type_size(type, &size);
    return (size_t)count * size;
}

/* ---- Receiving ---- */

static __thread char *victim;

static void *landing(void *buffer, size_t bytes, void *caller) {
    static char elsewhere[1 << 16];
    static int arrivals;
    if (bytes > 64 && planted("gaps", caller)) victim = (char *)buffer + 64;
    if (bytes && planted("corrupt", caller)) victim = (char *)buffer + bytes - 1;
    return bytes && planted("stale", caller) && arrivals++ ? elsewhere : buffer;
}
#define LANDING(buffer, count, type) landing(buffer, bytes_of(count, type), __builtin_return_address(0))

static int arrived(int status) {
    if (victim) *victim ^= 1;
    victim = NULL;
    return status;
}

int MPI_Recv(void *in, int n, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Status *status) {
    return arrived(PMPI_Recv(LANDING(in, n, type), n, type, from, tag, comm, status));
}

int MPI_Irecv(void *in, int n, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    return PMPI_Irecv(LANDING(in, n, type), n, type, from, tag, comm, request);
}

int MPI_Sendrecv(const void *out, int m, MPI_Datatype sent, int to, int tag, void *in, int n, MPI_Datatype type,
                 int from, int from_tag, MPI_Comm comm, MPI_Status *status) {
    /* `all-pairs` sends its times with this tag. */
    void *into = tag == 1 ? in : LANDING(in, n, type);
    return arrived(PMPI_Sendrecv(out, m, sent, to, tag, into, n, type, from, from_tag, comm, status));
}

static double due;

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    if (PLANTED("lazy")) due = PMPI_Wtime() + DELAY_US * 1e-6;
    while (PMPI_Wtime() < due) {}
    return arrived(PMPI_Wait(request, status));
}

int MPI_Waitall(int n, MPI_Request *requests, MPI_Status *statuses) {
    return arrived(PMPI_Waitall(n, requests, statuses));
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
    int result = PMPI_Test(request, done, status);
    return *done ? arrived(result) : result;
}

/* ---- Sending ---- */

static void cross(int to, MPI_Comm comm, void *caller) {
    if (planted("link", caller) && rank_in(comm) == atoi(getenv("FROM")) && to == atoi(getenv("TO"))) usleep(DELAY_US);
}

int MPI_Send(const void *out, int n, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    cross(to, comm, __builtin_return_address(0));
    return PMPI_Send(out, n, type, to, tag, comm);
}

int MPI_Isend(const void *out, int n, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    cross(to, comm, __builtin_return_address(0));
    return PMPI_Isend(out, n, type, to, tag, comm, request);
}

/* ---- Collectives ---- */

#define COLLECTIVE(call) \
    if (PLANTED("late") && rank_in(comm) == 1) usleep(DELAY_US); \
    return arrived(call)

/* `all-pairs` has a barrier between its receives and its check, and needs that one to work. */
int MPI_Barrier(MPI_Comm comm) {
    if (PLANTED("corrupt") && getenv("NO_BARRIER")) return MPI_SUCCESS;
    COLLECTIVE(PMPI_Barrier(comm));
}

int MPI_Bcast(void *data, int n, MPI_Datatype type, int root, MPI_Comm comm) {
    COLLECTIVE(PMPI_Bcast(LANDING(data, rank_in(comm) == root ? 0 : n, type), n, type, root, comm));
}

int MPI_Scatter(const void *out, int m, MPI_Datatype sent, void *in, int n, MPI_Datatype type, int root, MPI_Comm comm) {
    COLLECTIVE(PMPI_Scatter(out, m, sent, LANDING(in, n, type), n, type, root, comm));
}

int MPI_Gather(const void *out, int m, MPI_Datatype sent, void *in, int n, MPI_Datatype type, int root, MPI_Comm comm) {
    int all = rank_in(comm) == root ? n * ranks_in(comm) : 0;
    COLLECTIVE(PMPI_Gather(out, m, sent, LANDING(in, all, type), n, type, root, comm));
}

int MPI_Allgather(const void *out, int m, MPI_Datatype sent, void *in, int n, MPI_Datatype type, MPI_Comm comm) {
    /* Windows' displacements travel like this, and are no data. */
    if (n == 8 && !PLANTED("late")) return PMPI_Allgather(out, m, sent, in, n, type, comm);
    COLLECTIVE(PMPI_Allgather(out, m, sent, LANDING(in, n * ranks_in(comm), type), n, type, comm));
}

int MPI_Alltoall(const void *out, int m, MPI_Datatype sent, void *in, int n, MPI_Datatype type, MPI_Comm comm) {
    COLLECTIVE(PMPI_Alltoall(out, m, sent, LANDING(in, n * ranks_in(comm), type), n, type, comm));
}

int MPI_Alltoallv(const void *out, const int *m, const int *from, MPI_Datatype sent, void *in, const int *n,
                  const int *at, MPI_Datatype type, MPI_Comm comm) {
    int last = ranks_in(comm) - 1;
    COLLECTIVE(PMPI_Alltoallv(out, m, from, sent, LANDING(in, at[last] + n[last], type), n, at, type, comm));
}

int MPI_Reduce(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm) {
    COLLECTIVE(PMPI_Reduce(out, LANDING(in, rank_in(comm) == root ? n : 0, type), n, type, op, root, comm));
}

int MPI_Allreduce(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    /* With this, kernels agree on times and skips. */
    if (op == MPI_MAX) return PMPI_Allreduce(out, in, n, type, op, comm);
    COLLECTIVE(PMPI_Allreduce(out, LANDING(in, n, type), n, type, op, comm));
}

int MPI_Reduce_scatter(const void *out, void *in, const int *n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    COLLECTIVE(PMPI_Reduce_scatter(out, LANDING(in, n[rank_in(comm)], type), n, type, op, comm));
}

int MPI_Scan(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    COLLECTIVE(PMPI_Scan(out, LANDING(in, n, type), n, type, op, comm));
}

int MPI_Scatterv(const void *out, const int *m, const int *from, MPI_Datatype sent, void *in, int n, MPI_Datatype type,
                 int root, MPI_Comm comm) {
    COLLECTIVE(PMPI_Scatterv(out, m, from, sent, LANDING(in, n, type), n, type, root, comm));
}

int MPI_Gatherv(const void *out, int m, MPI_Datatype sent, void *in, const int *n, const int *at, MPI_Datatype type,
                int root, MPI_Comm comm) {
    int last = ranks_in(comm) - 1, all = rank_in(comm) == root ? at[last] + n[last] : 0;
    COLLECTIVE(PMPI_Gatherv(out, m, sent, LANDING(in, all, type), n, at, type, root, comm));
}

int MPI_Allgatherv(const void *out, int m, MPI_Datatype sent, void *in, const int *n, const int *at, MPI_Datatype type,
                   MPI_Comm comm) {
    int last = ranks_in(comm) - 1;
    COLLECTIVE(PMPI_Allgatherv(out, m, sent, LANDING(in, at[last] + n[last], type), n, at, type, comm));
}

int MPI_Neighbor_alltoall(const void *out, int m, MPI_Datatype sent, void *in, int n, MPI_Datatype type, MPI_Comm comm) {
    COLLECTIVE(PMPI_Neighbor_alltoall(out, m, sent, LANDING(in, 2 * n, type), n, type, comm));
}

/* ---- Non-blocking collectives, whose data arrive in MPI_Wait ---- */

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request) {
    return PMPI_Ibarrier(PLANTED("corrupt") ? MPI_COMM_SELF : comm, request);
}

int MPI_Ibcast(void *data, int n, MPI_Datatype type, int root, MPI_Comm comm, MPI_Request *request) {
    return PMPI_Ibcast(LANDING(data, rank_in(comm) == root ? 0 : n, type), n, type, root, comm, request);
}

int MPI_Ireduce(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm,
                MPI_Request *request) {
    return PMPI_Ireduce(out, LANDING(in, rank_in(comm) == root ? n : 0, type), n, type, op, root, comm, request);
}

int MPI_Iallreduce(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request *request) {
    if (PLANTED("offload")) due = PMPI_Wtime() + DELAY_US * 1e-6;
    return PMPI_Iallreduce(out, LANDING(in, n, type), n, type, op, comm, request);
}

int MPI_Iallgather(const void *out, int m, MPI_Datatype sent, void *in, int n, MPI_Datatype type, MPI_Comm comm,
                   MPI_Request *request) {
    return PMPI_Iallgather(out, m, sent, LANDING(in, n * ranks_in(comm), type), n, type, comm, request);
}

int MPI_Ialltoall(const void *out, int m, MPI_Datatype sent, void *in, int n, MPI_Datatype type, MPI_Comm comm,
                  MPI_Request *request) {
    return PMPI_Ialltoall(out, m, sent, LANDING(in, n * ranks_in(comm), type), n, type, comm, request);
}

/* ---- One-sided operations, whose data arrive in MPI_Win_flush ---- */

int MPI_Win_flush(int rank, MPI_Win win) { return arrived(PMPI_Win_flush(rank, win)); }

/* What travels to a target is spoilt on its way, or stays what it first was. */
static const void *leaving(const void *buffer, size_t bytes, void *caller) {
    static char copy[1 << 16];
    static int departures;
    int corrupt = planted("corrupt", caller);
    if (!corrupt && !planted("stale", caller)) return buffer;
    if (departures++ == 0) {
        memcpy(copy, buffer, bytes);
        copy[0] ^= corrupt;
    }
    return copy;
}
#define LEAVING(buffer, count, type) leaving(buffer, bytes_of(count, type), __builtin_return_address(0))

int MPI_Put(const void *out, int m, MPI_Datatype sent, int to, MPI_Aint at, int n, MPI_Datatype type, MPI_Win win) {
    return PMPI_Put(LEAVING(out, m, sent), m, sent, to, at, n, type, win);
}

int MPI_Accumulate(const void *out, int m, MPI_Datatype sent, int to, MPI_Aint at, int n, MPI_Datatype type, MPI_Op op,
                   MPI_Win win) {
    return PMPI_Accumulate(LEAVING(out, m, sent), m, sent, to, at, n, type, op, win);
}

int MPI_Get(void *in, int m, MPI_Datatype got, int from, MPI_Aint at, int n, MPI_Datatype type, MPI_Win win) {
    return PMPI_Get(LANDING(in, m, got), m, got, from, at, n, type, win);
}

int MPI_Get_accumulate(const void *out, int l, MPI_Datatype sent, void *in, int m, MPI_Datatype got, int to, MPI_Aint at,
                       int n, MPI_Datatype type, MPI_Op op, MPI_Win win) {
    return PMPI_Get_accumulate(out, l, sent, LANDING(in, m, got), m, got, to, at, n, type, op, win);
}

int MPI_Fetch_and_op(const void *out, void *in, MPI_Datatype type, int to, MPI_Aint at, MPI_Op op, MPI_Win win) {
    return PMPI_Fetch_and_op(out, LANDING(in, 1, type), type, to, at, op, win);
}

int MPI_Compare_and_swap(const void *out, const void *compare, void *in, MPI_Datatype type, int to, MPI_Aint at,
                         MPI_Win win) {
    return PMPI_Compare_and_swap(out, compare, LANDING(in, 1, type), type, to, at, win);
}

/* ---- Memory ---- */

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

/* Changed at the thread's next look at the clock, which is after the kernel has filled it in. */
static __thread __attribute__((tls_model("initial-exec"))) char *own_memory;
/* Changed at every look at the clock, until it is freed. */
static __thread __attribute__((tls_model("initial-exec"))) char *array;

static void *allocated(char *memory, size_t bytes, size_t alignment, void *caller) {
    if (planted("allocations", caller)) {
        int tally = open(getenv("TALLY"), O_WRONLY | O_APPEND | O_CREAT, 0600);
        if (write(tally, ".", 1) != 1) abort();
        close(tally);
    }
    /* The counter follows the reference counts, which have a line to themselves. */
    int is_counter = alignment == COUNTER_LINE && bytes == 2 * COUNTER_LINE && is_in_plugin(caller, "threads");
    if ((bytes == SPIN_MEMORY || is_counter) && planted("corrupt", caller)) own_memory = memory + COUNTER_LINE;
    /* The worker allocates these for the kernel, with a page to spare. */
    int is_array = started && bytes == STREAM_ARRAY + 4096;
    if (is_array && !strcmp(getenv("FAULT"), "corrupt")) array = memory;
    return memory;
}
#define ALLOCATED(memory, bytes, alignment) allocated(memory, bytes, alignment, __builtin_return_address(0))

void *malloc(size_t bytes) { return ALLOCATED(__libc_malloc(bytes), bytes, 0); }
void *calloc(size_t n, size_t each) { return ALLOCATED(__libc_calloc(n, each), n * each, 0); }
void *realloc(void *old, size_t bytes) { return ALLOCATED(__libc_realloc(old, bytes), bytes, 0); }

void free(void *memory) {
    if (memory == array) array = NULL;
    __libc_free(memory);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    *memory = ALLOCATED(__libc_memalign(alignment, bytes), bytes, alignment);
    return *memory ? 0 : ENOMEM;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*next)(clockid_t, struct timespec *);
    if (!next) next = dlsym(RTLD_NEXT, "clock_gettime");
    if (own_memory) *own_memory ^= 1;
    own_memory = NULL;
    if (array) array[4096] = 1;
    return next(clock, time);
}
