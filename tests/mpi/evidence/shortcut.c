/* A preloaded library that carries MPI_Allreduce between two ranks through a mapped file, from
 * FROM_BYTES up, as an offloaded collective goes around the transport that was asked for. */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROOM = 1 << 20 };

static struct side {
    atomic_long step;
    char data[ROOM];
} *sides;

static void meet(int rank) {
    long step = ++sides[rank].step;
    while (sides[1 - rank].step < step) sched_yield();
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    int rank, width;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Type_size(type, &width);
    size_t bytes = (size_t)count * width;
    if (in == MPI_IN_PLACE || op != MPI_SUM || bytes > ROOM || bytes < (size_t)atol(getenv("FROM_BYTES"))) {
        return PMPI_Allreduce(in, out, count, type, op, comm);
    }
    if (!sides) {
        int file = open(getenv("MEETING_FILE"), O_RDWR | O_CREAT, 0600);
        if (file < 0 || ftruncate(file, 2 * sizeof *sides) != 0) abort();
        sides = mmap(NULL, 2 * sizeof *sides, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    memcpy(sides[rank].data, in, bytes);
    meet(rank);
    memcpy(out, in, bytes);
    PMPI_Reduce_local(sides[1 - rank].data, out, count, type, op);
    meet(rank);
    return MPI_SUCCESS;
}
