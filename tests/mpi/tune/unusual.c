/* A legal MPI program that calls collectives in unusual ways. It shares no code with the worker's own test.
   Usage: unusual BYTES...   It names each call that is wrong, and ends with the line "wrong COUNT". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, ranks, n, wrong;
/* Both have room for a block of n numbers from each rank, twice over. */
static unsigned *in, *out;
/* A whole block as one element; and a block whose numbers are in every other place. */
static MPI_Datatype whole, sparse;

static unsigned value(int owner, int index) { return 7919u * (owner + 1) + 31u * index * (owner + 2); }

static void reset(void) {
    alarm(30);
    for (int i = 0; i < 2 * n * ranks; i++) {
        in[i] = value(rank, i);
        out[i] = 0;
    }
}

static void expect(const char *call, const unsigned *got, int step, int owner, int first) {
    for (int i = 0; i < n; i++) {
        if (got[i * step] != value(owner, first + i)) {
            printf("%s of %d numbers is incorrect on rank %d\n", call, n, rank);
            wrong++;
            return;
        }
    }
}

static void rooted(int root) {
    int is_root = rank == root;
    reset();
    MPI_Bcast(in, is_root ? 1 : n, is_root ? whole : MPI_UNSIGNED, root, WORLD);
    expect("bcast from one element", in, 1, root, 0);
    reset();
    MPI_Bcast(in, is_root ? n : 1, is_root ? MPI_UNSIGNED : sparse, root, WORLD);
    expect("bcast into a vector", in, is_root ? 1 : 2, root, 0);
    reset();
    MPI_Scatter(is_root ? in : NULL, is_root ? n : 0, MPI_UNSIGNED, out, 1, whole, root, WORLD);
    expect("scatter", out, 1, root, rank * n);
    reset();
    if (is_root) {
        for (int i = 0; i < n; i++) out[root * n + i] = in[i];
        MPI_Gather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, 1, whole, root, WORLD);
        for (int peer = 0; peer < ranks; peer++) expect("gather in place", out + peer * n, 1, peer, 0);
    } else {
        MPI_Gather(in, n, MPI_UNSIGNED, NULL, 0, MPI_DATATYPE_NULL, root, WORLD);
    }
}

static void exchanges(void) {
    reset();
    for (int i = 0; i < n; i++) out[rank * n + i] = in[i];
    MPI_Allgather(MPI_IN_PLACE, rank % 2 * n, MPI_UNSIGNED, out, n, MPI_UNSIGNED, WORLD);
    for (int peer = 0; peer < ranks; peer++) expect("allgather in place", out + peer * n, 1, peer, 0);
    reset();
    MPI_Alltoall(in, rank ? n : 1, rank ? MPI_UNSIGNED : whole, out, 1, whole, WORLD);
    for (int peer = 0; peer < ranks; peer++) expect("alltoall", out + peer * n, 1, peer, rank * n);
    reset();
    MPI_Alltoall(MPI_IN_PLACE, rank % 2 * n, MPI_UNSIGNED, in, n, MPI_UNSIGNED, WORLD);
    for (int peer = 0; peer < ranks; peer++) expect("alltoall in place", in + peer * n, 1, peer, rank * n);
}

/* Associative and not commutative: a reduction gives the numbers of rank 0. */
static void keep_left(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((unsigned *)right)[i] = ((unsigned *)left)[i];
}

static void reductions(MPI_Op op) {
    int counts[ranks];
    for (int peer = 0; peer < ranks; peer++) counts[peer] = n;
    reset();
    MPI_Allreduce(MPI_IN_PLACE, in, n, MPI_UNSIGNED, op, WORLD);
    expect("allreduce", in, 1, 0, 0);
    for (int root = 0; root < ranks; root++) {
        reset();
        MPI_Reduce(in, rank == root ? out : NULL, n, MPI_UNSIGNED, op, root, WORLD);
        if (rank == root) expect("reduce", out, 1, 0, 0);
    }
    reset();
    MPI_Reduce_scatter(in, out, counts, MPI_UNSIGNED, op, WORLD);
    expect("reduce_scatter", out, 1, 0, rank * n);
    reset();
    MPI_Reduce_scatter_block(in, out, n, MPI_UNSIGNED, op, WORLD);
    expect("reduce_scatter_block", out, 1, 0, rank * n);
}

int main(int argc, char **argv) {
    MPI_Op op;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Op_create(keep_left, 0, &op);
    for (int argument = 1; argument < argc; argument++) {
        n = atoi(argv[argument]) / sizeof(unsigned);
        in = calloc(2 * n * ranks + 1, sizeof(unsigned));
        out = calloc(2 * n * ranks + 1, sizeof(unsigned));
        MPI_Type_contiguous(n, MPI_UNSIGNED, &whole);
        MPI_Type_vector(n, 1, 2, MPI_UNSIGNED, &sparse);
        MPI_Type_commit(&whole);
        MPI_Type_commit(&sparse);
        for (int root = 0; root < ranks; root++) rooted(root);
        exchanges();
        reductions(op);
        MPI_Barrier(WORLD);
        MPI_Type_free(&whole);
        MPI_Type_free(&sparse);
        free(in);
        free(out);
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, WORLD);
    if (rank == 0) printf("wrong %d\n", wrong);
    fflush(stdout);
    /* MPICH 4 may hang here over TCP. */
    alarm(2);
    MPI_Finalize();
}
