/* Bare loops, which do what mpitrial's kernels do with nothing around them.
 * Usage: bare KERNEL BYTES. It prints the median seconds for one step. `empty` only starts MPI. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 41, BANDWIDTH_WINDOW = 64, RATE_WINDOW = 16 };
static const double SAMPLE_SECONDS = 500e-6;

static int rank, bytes;
static char *outgoing, *incoming;
static MPI_Request requests[BANDWIDTH_WINDOW];

static void pingpong(long iterations) {
    while (iterations--) {
        if (rank == 0) MPI_Send(outgoing, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(incoming, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(outgoing, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

static void bandwidth(long iterations) {
    while (iterations--) {
        for (int n = 0; n < BANDWIDTH_WINDOW; n++)
            if (rank == 0) MPI_Isend(outgoing, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[n]);
            else MPI_Irecv(incoming, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[n]);
        MPI_Waitall(BANDWIDTH_WINDOW, requests, MPI_STATUSES_IGNORE);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

static void message_rate(long iterations) {
    while (iterations--) {
        for (int n = 0; n < RATE_WINDOW; n++)
            MPI_Irecv(incoming, bytes, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[n]);
        for (int n = 0; n < RATE_WINDOW; n++)
            MPI_Isend(outgoing, bytes, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[RATE_WINDOW + n]);
        MPI_Waitall(2 * RATE_WINDOW, requests, MPI_STATUSES_IGNORE);
    }
}

static void allreduce(long iterations) {
    while (iterations--) MPI_Allreduce(outgoing, incoming, bytes / (int)sizeof(float), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static MPI_Win window;
static MPI_Comm ring;

/* The target waits in MPI until the origin is done. */
static void release_target(void) {
    if (rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void put(long iterations) {
    while (rank == 0 && iterations--) {
        MPI_Put(outgoing, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
        MPI_Win_flush(1, window);
    }
    release_target();
}

static void get(long iterations) {
    while (rank == 0 && iterations--) {
        MPI_Get(incoming, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
        MPI_Win_flush(1, window);
    }
    release_target();
}

static void halo(long iterations) {
    while (iterations--) {
        for (int n = 0; n < 2; n++) MPI_Irecv(incoming + n * bytes, bytes, MPI_BYTE, 1 - rank, n ^ 1, ring, &requests[n]);
        for (int n = 0; n < 2; n++) MPI_Isend(outgoing + n * bytes, bytes, MPI_BYTE, 1 - rank, n, ring, &requests[2 + n]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
}

static void iallreduce(long iterations) {
    while (iterations--) {
        MPI_Iallreduce(outgoing, incoming, bytes / (int)sizeof(float), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
}

static const struct kernel {
    const char *name;
    void (*run)(long);
    int steps;
} kernels[] = {
    {"pingpong", pingpong, 2},
    {"bandwidth", bandwidth, BANDWIDTH_WINDOW},
    {"message-rate", message_rate, RATE_WINDOW},
    {"allreduce", allreduce, 1},
    {"put", put, 1},
    {"get", get, 1},
    {"halo", halo, 1},
    {"iallreduce", iallreduce, 1},
};

/* The slowest rank's seconds. */
static double batch(const struct kernel *kernel, long iterations) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    kernel->run(iterations);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static char *buffer(void) {
    size_t size = (2 * (size_t)bytes / 4096 + 1) * 4096;
    float *numbers = aligned_alloc(4096, size);
    for (size_t n = 0; n < size / sizeof(float); n++) numbers[n] = (float)(n % 7);
    return (char *)numbers;
}

static void measure(const struct kernel *kernel) {
    outgoing = buffer();
    incoming = buffer();
    int one_sided = kernel->run == put || kernel->run == get;
    if (one_sided) {
        char *exposed;
        MPI_Win_allocate((bytes / 4096 + 1) * 4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
        memset(exposed, 1, (size_t)bytes);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, window);
    }
    if (kernel->run == halo) MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){1}, 0, &ring);
    for (int n = 0; n < 8; n++) batch(kernel, 1);
    long iterations = 1;
    while (batch(kernel, iterations) < SAMPLE_SECONDS || batch(kernel, iterations) < SAMPLE_SECONDS) iterations *= 2;
    double samples[SAMPLES];
    for (int n = 0; n < SAMPLES; n++) samples[n] = batch(kernel, iterations) / (double)(iterations * kernel->steps);
    qsort(samples, SAMPLES, sizeof *samples, ascending);
    if (rank == 0) printf("%.6e\n", samples[SAMPLES / 2]);
    if (one_sided) {
        MPI_Win_unlock(1 - rank, window);
        MPI_Win_free(&window);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bytes = argc > 2 ? atoi(argv[2]) : 0;
    for (size_t n = 0; argc > 1 && n < sizeof kernels / sizeof *kernels; n++)
        if (!strcmp(argv[1], kernels[n].name)) measure(&kernels[n]);
    return MPI_Finalize();
}
