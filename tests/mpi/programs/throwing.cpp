// Turns MPI's errors into exceptions, catches three of them, and calls a barrier after each.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>

struct Failure {};

static void fail(MPI_Comm *, int *, ...) { throw Failure(); }

int main() {
    MPI_Init(nullptr, nullptr);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(fail, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    int caught = 0;
    for (int attempt = 0; attempt < 3; attempt++) {
        try {
            MPI_Send(&caught, 1, MPI_INT, 77, 0, MPI_COMM_WORLD);
        } catch (const Failure &) {
            caught++;
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    std::printf("caught %d\n", caught);
    MPI_Finalize();
}
