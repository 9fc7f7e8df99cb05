/* A program that does what its argument says, and checks that nothing else has changed its state.
 * It exits 1 with the cause if something has. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <mpi.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DESCRIPTORS = 200 };

/* The linker puts this pointer in the read-only part of the data, and the loader fills it in. */
int (*const yield)(void) = sched_yield;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "error: %s\n", what);
    exit(1);
}

static int is_writable(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, end;
    char rights[5];
    int found = -1;
    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, rights) == 3)
        if (start <= (unsigned long)address && (unsigned long)address < end) found = rights[1] == 'w';
    fclose(maps);
    return found;
}

/* The low descriptors stay, since MPI has its own among them. */
static void close_foreign(void) {
    for (int descriptor = 100; descriptor < DESCRIPTORS; descriptor++) close(descriptor);
}

/* A launcher may leave a rank several descriptors of its standard output. */
static void replace_standard_output(int replacement) {
    struct stat output, other;
    fstat(STDOUT_FILENO, &output);
    for (int descriptor = 0; descriptor < DESCRIPTORS; descriptor++)
        if (fstat(descriptor, &other) == 0 && other.st_dev == output.st_dev && other.st_ino == output.st_ino)
            dup2(replacement, descriptor);
}

static void reuse_descriptors(int has_standard_output) {
    MPI_Init(NULL, NULL);
    int own = fileno(tmpfile());
    for (int descriptor = 100; descriptor < DESCRIPTORS; descriptor++) dup2(own, descriptor);
    if (!has_standard_output) replace_standard_output(own);
    MPI_Finalize();
    struct stat status;
    for (int descriptor = 100; descriptor < DESCRIPTORS; descriptor++)
        require(fstat(descriptor, &status) == 0, "a descriptor was closed");
    require(status.st_size == 0, "a file was written to");
}

static void check_state(void) {
    int (*const volatile *pointer)(void) = &yield;
    int (*original)(void) = *pointer;
    require(is_writable(&yield) == 0, "the program was linked without RELRO");
    feclearexcept(FE_ALL_EXCEPT);
    MPI_Init(NULL, NULL);

    const char *preload = getenv("LD_PRELOAD");
    require(preload && !strcmp(preload, "libm.so.6"), "LD_PRELOAD is not the suite's");
    require(!getenv("MPITRIAL_RANK") && !getenv("MPITRIAL_RECORDS"), "variables are left over");
    require(system("test ! -e /proc/self/fd/100") == 0, "a child inherits a descriptor");

    struct sched_param no_priority = {0};
    require(sched_setscheduler(0, SCHED_BATCH, &no_priority) == 0, "the policy cannot be set");
    struct sigaction before[32], after;
    for (int signal = 1; signal < 32; signal++) sigaction(signal, NULL, &before[signal]);
    MPI_Finalize();

    require(is_writable(&yield) == 0, "a read-only page became writable");
    require(*pointer == original, "a function was replaced");
    require(sched_getscheduler(0) == SCHED_BATCH, "the policy was changed");
    for (int signal = 1; signal < 32; signal++) {
        sigaction(signal, NULL, &after);
        require(after.sa_handler == before[signal].sa_handler || after.sa_handler == SIG_DFL, "a handler was set");
    }
}

static int errno_seen, flags_seen;

/* The deletion of MPI_COMM_SELF's attributes is the first thing that the library's MPI_Finalize does. */
static int note_state(MPI_Comm comm, int key, void *value, void *extra) {
    errno_seen = errno;
    flags_seen = fetestexcept(FE_ALL_EXCEPT);
    return MPI_SUCCESS;
}

static void check_errno_and_flags(void) {
    MPI_Init(NULL, NULL);
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_state, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    feclearexcept(FE_ALL_EXCEPT);
    errno = EDOM;
    MPI_Finalize();
    require(errno_seen == EDOM, "errno was changed");
    require(flags_seen == 0, "a floating-point flag was raised");
}

static jmp_buf recovery;

static void jump(MPI_Comm *comm, int *error, ...) { longjmp(recovery, 1); }

static void jump_out_of_a_call(void) {
    MPI_Init(NULL, NULL);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) {
        if (!setjmp(recovery)) MPI_Send(&rank, 1, MPI_INT, 77, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}

int main(int count, char **arguments) {
    const char *task = arguments[1];
    if (!strcmp(task, "close-before")) {
        close_foreign();
        MPI_Init(NULL, NULL);
        MPI_Finalize();
    } else if (!strcmp(task, "close-after")) {
        MPI_Init(NULL, NULL);
        close_foreign();
        MPI_Finalize();
    } else if (!strcmp(task, "reuse")) {
        reuse_descriptors(1);
    } else if (!strcmp(task, "reuse-all")) {
        reuse_descriptors(0);
    } else if (!strcmp(task, "state")) {
        check_state();
    } else if (!strcmp(task, "errno")) {
        check_errno_and_flags();
    } else {
        require(!strcmp(task, "jump"), "there is no such task");
        jump_out_of_a_call();
    }
    return 0;
}
