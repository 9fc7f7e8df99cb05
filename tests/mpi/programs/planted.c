/* A program whose times, threads and traffic are planted. Its argument says which. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank, ranks;

/* Only the last rank works, and no rank waits for it. */
static void work_on_the_last_rank(void) {
    double began = MPI_Wtime();
    if (rank != ranks - 1) return;
    usleep(100000);
    printf("own time: %.9f\n", MPI_Wtime() - began);
}

/* Prints the time that a second of work takes if it is shared perfectly among two CPUs at most. */
static void share_work_with_a_team(void) {
    int team = 0;
#pragma omp parallel reduction(+ : team)
    team++;
    if (rank == 0) printf("solve: %g\n", ranks * team > 1 ? 0.5 : 1.0);
}

static void *burn_cpu_time(void *unused) {
    struct timespec used = {0, 0};
    while (used.tv_nsec < 150000000) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return unused;
}

static void work_in_a_plain_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, burn_cpu_time, NULL);
    pthread_join(thread, NULL);
    if (rank == 0) puts("solve: 1");
}

/* Rank 0 puts 1 MiB into the window of rank 1. */
static void put(void) {
    static char data[1 << 20];
    char *base;
    MPI_Win window;
    MPI_Win_allocate(sizeof data, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) MPI_Put(data, sizeof data, MPI_BYTE, 1, 0, sizeof data, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

int main(int count, char **arguments) {
    const char *task = arguments[1];
    int has_slow_ends = !strcmp(task, "slow-ends");
    if (has_slow_ends) usleep(300000);
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (has_slow_ends) work_on_the_last_rank();
    if (!strcmp(task, "team")) share_work_with_a_team();
    if (!strcmp(task, "plain-thread")) work_in_a_plain_thread();
    if (!strcmp(task, "put")) put();
    if (!strcmp(task, "bcast")) MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    if (has_slow_ends) usleep(200000);
    return 0;
}
