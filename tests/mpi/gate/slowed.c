/* A ping-pong that is as much slower as the environment says: two round trips count as one
 * iteration, or TRIPS of them. */
#include <mpitrial.h>
#include <stdlib.h>

static int rank, trips;

static mpitrial_status setup(const mpitrial_context *context, mpitrial_instance *instance) {
    const char *asked = getenv("TRIPS");
    (void)instance;
    rank = (int)context->rank;
    trips = asked ? atoi(asked) : 2;
    return MPITRIAL_OK;
}

static mpitrial_status run(void *state, uint64_t iterations) {
    double message = 0;
    (void)state;
    for (uint64_t hop = 0; hop < 2 * iterations * (uint64_t)trips; hop++) {
        if ((int)(hop % 2) == rank)
            MPI_Send(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPITRIAL_OK;
}

static const mpitrial_metric metric = {
    .struct_size = sizeof metric, .name = "time", .unit = "s", .definition = "One iteration."};

static const mpitrial_kernel kernel = {
    .struct_size = sizeof kernel,
    .name = "trips",
    .summary = "Round trips of 8 bytes",
    .metrics = &metric,
    .metric_count = 1,
    .min_ranks = 2,
    .max_ranks = 2,
    .default_ranks = 2,
    .setup = setup,
    .run = run,
};

const mpitrial_plugin mpitrial_entry = {
    sizeof(mpitrial_plugin), MPITRIAL_VERSION, MPITRIAL_FAMILY, 1, &kernel, "slowed", "1"};
