/* A stand-in for CUDA's driver and for HIP, after the vendors' API references. A device address faults when
 * the host touches it; its bytes are elsewhere. As in the real ones, a call needs its thread's context, and
 * what is written arrives only with a synchronisation.
 *
 *   DEVICES  how many there are (2)          MPI=aware    preloaded, it lets a few MPI calls take device addresses
 *   LIE      its memory is the host's        MPI=boasts   the MPI only says that it does
 *   FLIP     MPI_Recv spoils a bit           HIP_MAJOR    the version of ROCm (6)
 *   ONCE     MPI is aware only until a launch has ended, and has left this file
 *   OWN_GPU  each rank has another GPU as 0  NO_PCI       it does not tell a device's PCI address
 *   CRAY     the MPI is Cray's: with its GPU support on, it starts only if `gtl.c` was loaded before it
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201 };
enum { CAPACITY = 64 << 20, MOST = 64, MISALIGNMENT = 256 };

static struct allocation {
    char *address, *bytes;
    size_t size;
    int device, is_managed;
} allocations[MOST];

static __thread int current = -1;
static __thread struct { char *to, *data; size_t size; } pending;

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
static int mpi_is(const char *word) { return getenv("MPI") && !strcmp(getenv("MPI"), word); }

static struct allocation *find(const void *address, size_t size) {
    for (struct allocation *at = allocations; at < allocations + MOST; at++)
        if (at->size && (char *)address >= at->address && (char *)address + size <= at->address + at->size) return at;
    return NULL;
}

static char *bytes_of(const void *address, size_t size) {
    struct allocation *at = find(address, size);
    return at ? at->bytes + ((char *)address - at->address) : NULL;
}

static int allocate(void **address, size_t size, int is_managed) {
    struct allocation *at = allocations;
    if (current < 0) return INVALID_CONTEXT;
    if (size == 0) return INVALID_VALUE;
    while (at < allocations + MOST && at->size) at++;
    if (size > CAPACITY || at == allocations + MOST) return OUT_OF_MEMORY;
    char *bytes = memset(malloc(size), 0xee, size);
    char *shown = is_managed ? bytes
                             : (char *)mmap(NULL, size + MISALIGNMENT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + MISALIGNMENT;
    *at = (struct allocation){shown, bytes, size, current, is_managed};
    *address = shown;
    return SUCCESS;
}

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : setting("DEVICES", 2) ? SUCCESS : NO_DEVICE; }
int cuDeviceGetCount(int *count) { return *count = setting("DEVICES", 2), SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = (void *)(intptr_t)(1 + device), SUCCESS; }
int cuCtxSetCurrent(void *context) { return current = (int)(intptr_t)context - 1, SUCCESS; }
int cuMemGetInfo_v2(size_t *left, size_t *total) { return *left = *total = CAPACITY, SUCCESS; }
int cuMemAlloc_v2(void **address, size_t size) { return allocate(address, size, 0); }
int cuMemAllocManaged(void **address, size_t size, unsigned flags) { return flags == 1 ? allocate(address, size, 1) : INVALID_VALUE; }
int cuMemPrefetchAsync(void *address, size_t size, int device, void *stream) { return SUCCESS; }

int cuDeviceGetPCIBusId(char *text, int room, int device) {
    if (getenv("NO_PCI")) return INVALID_VALUE;
    int first = getenv("OWN_GPU") ? setting("PMI_RANK", 0) : 0;
    snprintf(text, room, "0000:%02X:00.0", 0x3a + first + device);
    return SUCCESS;
}

int cuGetErrorName(int error, const char **name) {
    *name = error == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return *name ? SUCCESS : INVALID_VALUE;
}

int cuCtxSynchronize(void) {
    if (current < 0) return INVALID_CONTEXT;
    if (pending.data) memcpy(pending.to, pending.data, pending.size);
    free(pending.data);
    pending.data = NULL;
    return SUCCESS;
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) {
    if (cuCtxSynchronize() || !(pending.to = bytes_of(to, size))) return INVALID_VALUE;
    pending.data = memcpy(malloc(size), from, pending.size = size);
    return SUCCESS;
}

int cuMemsetD8_v2(void *to, unsigned char value, size_t size) {
    if (cuCtxSynchronize() || !(pending.to = bytes_of(to, size))) return INVALID_VALUE;
    pending.data = memset(malloc(size), value, pending.size = size);
    return SUCCESS;
}

int cuMemcpyDtoH_v2(void *to, void *from, size_t size) {
    if (cuCtxSynchronize() || !bytes_of(from, size)) return INVALID_VALUE;
    return memcpy(to, bytes_of(from, size), size), SUCCESS;
}

int cuMemFree_v2(void *address) {
    struct allocation *at = find(address, 1);
    if (cuCtxSynchronize() || !at || at->address != address) return INVALID_VALUE;
    if (!at->is_managed) munmap(at->address - MISALIGNMENT, at->size + MISALIGNMENT);
    free(at->bytes);
    return at->size = 0, SUCCESS;
}

int cuPointerGetAttribute(unsigned *value, int attribute, void *address) {
    struct allocation *at = find(address, 1);
    if (!at || (attribute != 2 && attribute != 8 && attribute != 9)) return INVALID_VALUE;
    *value = attribute == 8 ? at->is_managed : attribute == 9 ? at->device : getenv("LIE") ? 1 : 2;
    return SUCCESS;
}

int hipInit(unsigned flags) { return cuInit(flags); }
int hipGetDeviceCount(int *count) { return cuDeviceGetCount(count); }
int hipDeviceGetPCIBusId(char *text, int room, int device) { return cuDeviceGetPCIBusId(text, room, device); }
int hipSetDevice(int device) { return current = device, SUCCESS; }
int hipRuntimeGetVersion(int *version) { return *version = setting("HIP_MAJOR", 6) * 10000000 + 100000, SUCCESS; }
int hipMalloc(void **address, size_t size) { return cuMemAlloc_v2(address, size); }
int hipFree(void *address) { return cuMemFree_v2(address); }
int hipMemcpyHtoD(void *to, void *from, size_t size) { return cuMemcpyHtoD_v2(to, from, size); }
int hipMemcpyDtoH(void *to, void *from, size_t size) { return cuMemcpyDtoH_v2(to, from, size); }
int hipMemsetD8(void *to, unsigned char value, size_t size) { return cuMemsetD8_v2(to, value, size); }
int hipDeviceSynchronize(void) { return cuCtxSynchronize(); }
const char *hipGetErrorName(int error) { return error == NO_DEVICE ? "hipErrorNoDevice" : "hipErrorUnknown"; }

int hipPointerGetAttribute(unsigned *value, int attribute, void *address) {
    int error = cuPointerGetAttribute(value, attribute, address);
    if (!error && attribute == 2 && setting("HIP_MAJOR", 6) < 6) --*value;
    return error;
}

/* ---- The MPI's part ---- */

int MPIX_Query_cuda_support(void) { return mpi_is("aware") || mpi_is("boasts"); }
int MPIX_Query_hip_support(void) { return MPIX_Query_cuda_support(); }

extern const int gtl_is_loaded __attribute__((weak));

int MPI_Get_library_version(char *text, int *length) {
    int error = PMPI_Get_library_version(text, length);
    if (getenv("CRAY")) *length = strlen(strcat(text, "\nCRAY MPICH"));
    return error;
}

int MPI_Init_thread(int *count, char ***arguments, int required, int *provided) {
    if (getenv("CRAY") && setting("MPICH_GPU_SUPPORT_ENABLED", 0) && !&gtl_is_loaded) abort();
    return PMPI_Init_thread(count, arguments, required, provided);
}

static void *reach(const void *address) {
    char *bytes = mpi_is("aware") && current >= 0 && !(getenv("ONCE") && !access(getenv("ONCE"), F_OK)) ? bytes_of(address, 1) : NULL;
    return bytes ? bytes : (void *)address;
}

int MPI_Finalize(void) {
    if (getenv("ONCE")) close(creat(getenv("ONCE"), 0600));
    return PMPI_Finalize();
}

#define ELEMENTS int count, MPI_Datatype type
#define MESSAGE ELEMENTS, int peer, int tag, MPI_Comm comm

int MPI_Send(const void *from, MESSAGE) { return PMPI_Send(reach(from), count, type, peer, tag, comm); }
int MPI_Isend(const void *from, MESSAGE, MPI_Request *request) { return PMPI_Isend(reach(from), count, type, peer, tag, comm, request); }
int MPI_Irecv(void *to, MESSAGE, MPI_Request *request) { return PMPI_Irecv(reach(to), count, type, peer, tag, comm, request); }

int MPI_Recv(void *to, MESSAGE, MPI_Status *status) {
    int error = PMPI_Recv(reach(to), count, type, peer, tag, comm, status);
    if (getenv("FLIP") && reach(to) != to) *(char *)reach(to) ^= 1;
    return error;
}

int MPI_Allreduce(const void *from, void *to, ELEMENTS, MPI_Op op, MPI_Comm comm) {
    return PMPI_Allreduce(reach(from), reach(to), count, type, op, comm);
}

int MPI_Win_create(void *start, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *window) {
    return PMPI_Win_create(reach(start), size, unit, info, comm, window);
}

int MPI_Put(const void *from, ELEMENTS, int peer, MPI_Aint place, int its_count, MPI_Datatype its_type, MPI_Win window) {
    return PMPI_Put(reach(from), count, type, peer, place, its_count, its_type, window);
}
