/* Stands in for your program: the ranks share an integral of so many steps. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long steps = count > 1 ? atol(arguments[1]) : 1000000;

    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime(), sum = 0;
    for (long step = rank; step < steps; step += ranks) {
        double x = (step + 0.5) / steps;
        sum += 4 / (1 + x * x);
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("solve time: %.9f s\npi is %.9f\n", MPI_Wtime() - began, sum / steps);
    MPI_Finalize();
    return 0;
}
