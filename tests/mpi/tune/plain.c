/* An ordinary MPI program. For each size in its arguments it prints the bytes that each rank writes to TCP in one
 * allreduce, bcast and alltoall. Then it checks results at those sizes, on communicators of every size. */
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <mpi.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { MOST = 1 << 18 };
static unsigned out[MOST], in[MOST];

static long written(void) {
    long sum = 0;
    for (int fd = 3; fd < 200; fd++) {
        struct tcp_info before, after;
        socklen_t length = sizeof before;
        int queued = 0;
        if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &after, &length) != 0) continue;
        do {
            before = after;
            ioctl(fd, SIOCOUTQ, &queued);
            getsockopt(fd, IPPROTO_TCP, TCP_INFO, &after, &length);
        } while (before.tcpi_bytes_acked != after.tcpi_bytes_acked);
        sum += (long)after.tcpi_bytes_acked + queued;
    }
    return sum;
}

/* Associative and not commutative: the first operand's upper half, and the second's lower. */
static void join(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)type;
    unsigned *first = from, *second = into;
    for (int i = 0; i < *count; i++) second[i] = (first[i] & 0xffff0000) | (second[i] & 0xffff);
}

static int wrong_results(MPI_Comm comm, int count, MPI_Op ordered) {
    int rank, size, wrong = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int in_place = 0; in_place < 2; in_place++) {
        void *from = in_place ? MPI_IN_PLACE : out;
        for (int i = 0; i < count; i++) in[i] = out[i] = (rank + 1) * 0x10001;
        MPI_Allreduce(from, in, count, MPI_UNSIGNED, ordered, comm);
        for (int i = 0; i < count; i++) wrong += in[i] != 0x10000u + size;
        for (int i = 0; i < count; i++) in[i] = out[i] = rank + i;
        MPI_Allreduce(from, in, count, MPI_UNSIGNED, MPI_SUM, comm);
        for (int i = 0; i < count; i++) wrong += (int)in[i] != size * (size - 1) / 2 + size * i;
        for (int i = 0; i < count * size; i++) in[i] = out[i] = 100 * rank + i / count;
        MPI_Alltoall(from, count, MPI_UNSIGNED, in, count, MPI_UNSIGNED, comm);
        for (int i = 0; i < count * size; i++) wrong += (int)in[i] != 100 * (i / count) + rank;
    }
    for (int i = 0; i < count; i++) in[i] = rank + i;
    MPI_Bcast(in, count, MPI_UNSIGNED, size - 1, comm);
    for (int i = 0; i < count; i++) wrong += (int)in[i] != size - 1 + i;
    return wrong;
}

int main(int argc, char **argv) {
    int rank, size, wrong = 0;
    MPI_Op ordered;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int call = 0; call < 3; call++) {
        for (int arg = 1; arg < argc; arg++) {
            int count = atoi(argv[arg]) / 4;
            long least = -1, all[64];
            for (int try = 0; try < 3; try++) {
                long before = written();
                if (call == 0) MPI_Allreduce(out, in, count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
                if (call == 1) MPI_Bcast(in, count, MPI_UNSIGNED, 0, MPI_COMM_WORLD);
                if (call == 2) MPI_Alltoall(out, count, MPI_UNSIGNED, in, count, MPI_UNSIGNED, MPI_COMM_WORLD);
                long bytes = written() - before;
                if (least < 0 || bytes < least) least = bytes;
            }
            MPI_Gather(&least, 1, MPI_LONG, all, 1, MPI_LONG, 0, MPI_COMM_WORLD);
            /* In buffers, which hides the headers. */
            for (int r = 0; rank == 0 && r < size; r++) printf("%s%.1f%s", r ? "" : "sent ", all[r] / (4.0 * count), r + 1 < size ? " " : "\n");
        }
    }
    MPI_Op_create(join, 0, &ordered);
    for (int first = 2; first <= size; first++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, rank < first, rank, &comm);
        for (int arg = 1; arg < argc; arg++) wrong += wrong_results(comm, atoi(argv[arg]) / 4, ordered);
        MPI_Comm_free(&comm);
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("wrong %d\n", wrong);
    fflush(stdout);
    MPI_Finalize();
    return 0;
}
