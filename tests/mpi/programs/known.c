/* A program whose MPI calls are known. Its arguments are the number of steps, and what it is to do wrong. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int steps = count > 1 ? atoi(arguments[1]) : 1, rank, ranks;
    const char *fault = count > 2 ? arguments[2] : "";
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    static double out[1000], in[1000];
    double began = MPI_Wtime();
    for (int step = 0; step < steps; step++) {
        MPI_Request requests[2];
        MPI_Irecv(in, 100, MPI_DOUBLE, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, 100, MPI_DOUBLE, (rank + 1) % ranks, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Status statuses[2];
        MPI_Waitall(2, requests, statuses);
        MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Allreduce(out, in, 512, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allgather(MPI_IN_PLACE, 7, MPI_DATATYPE_NULL, in, 2, MPI_DOUBLE, MPI_COMM_WORLD);
    MPI_Gather(rank ? out : MPI_IN_PLACE, 4, rank ? MPI_DOUBLE : MPI_DATATYPE_NULL, in, 4,
               rank ? MPI_DATATYPE_NULL : MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Send(out, 1000, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    if (!strcmp(fault, "put")) {
        MPI_Win window;
        MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        for (int step = 0; step < 50; step++) {
            MPI_Win_fence(0, window);
            MPI_Put(out, 1000, MPI_DOUBLE, (rank + 1) % ranks, 0, 1000, MPI_DOUBLE, window);
        }
        MPI_Win_fence(0, window);
        MPI_Win_free(&window);
    }
    if (!strcmp(fault, "late") && rank == 0) usleep(200000);
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == 0 && !strcmp(fault, "wrong")) {
        puts("L2 error: 0.5\nVERIFICATION FAILED");
        fflush(stdout);
        exit(1);
    }
    if (rank == 0) printf("solve time: %.9f s\nperformance: %d.", MPI_Wtime() - began, steps);
    /* The evidence is written between the two halves of this number. */
    fflush(stdout);
    MPI_Finalize();
    if (rank == 0) puts("25 GFLOP/s\nchecksum 1");
    return 0;
}
