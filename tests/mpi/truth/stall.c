/* A layer over MPI in which every 50th large broadcast or sum of rank 0 takes STALL_SECONDS longer. */
#include <mpi.h>

enum { PERIOD = 50, LARGE = 65536 };

static void stall_if_due(int count, MPI_Datatype datatype, MPI_Comm comm) {
    static unsigned calls;
    int rank, element;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Type_size(datatype, &element);
    if (rank != 0 || (long)count * element < LARGE) return;
    calls++;
    if (calls % PERIOD != 0) return;
    double until = PMPI_Wtime() + STALL_SECONDS;
    while (PMPI_Wtime() < until) {}
}

int MPI_Bcast(void *data, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
    stall_if_due(count, datatype, comm);
    return PMPI_Bcast(data, count, datatype, root, comm);
}

int MPI_Allreduce(const void *own, void *sum, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
    stall_if_due(count, datatype, comm);
    return PMPI_Allreduce(own, sum, count, datatype, op, comm);
}
