/* Describes the kernel of ring.f90. This part is in C because Fortran has no constants that point at
 * procedures. mpitrial.h says what each field means, and when each callback is called. */
#include <limits.h>

#include "mpitrial.h"

mpitrial_status ring_setup(const mpitrial_context *context, mpitrial_instance *instance);
mpitrial_status ring_run(void *state, uint64_t iterations);
mpitrial_status ring_verify(void *state);
mpitrial_status ring_teardown(void *state);

