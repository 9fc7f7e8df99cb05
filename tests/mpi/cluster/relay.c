/* relay DEVICE MICROSECONDS: gives each packet that is routed into a tun device back to the kernel, that much
 * later. It does what netem does, for kernels that lack it. */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { CAPACITY = 4096, LARGEST_PACKET = 2048, SECOND = 1000000000 };

struct packet {
    int64_t due;
    ssize_t length;
    char bytes[LARGEST_PACKET];
};

/* All packets have the same delay, so they are due in the order in which they came. */
static struct packet ring[CAPACITY];
static size_t oldest, held;

static int64_t nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int attach(const char *name) {
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    strncpy(request.ifr_name, name, IFNAMSIZ - 1);
    int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (device < 0 || ioctl(device, TUNSETIFF, &request) < 0) err(1, "cannot attach to %s", name);
    return device;
}

static void take_in(int device, int64_t delay) {
    while (held < CAPACITY) {
        struct packet *packet = &ring[(oldest + held) % CAPACITY];
        packet->length = read(device, packet->bytes, LARGEST_PACKET);
        if (packet->length <= 0) return;
        packet->due = nanoseconds() + delay;
        held++;
    }
}

static void pass_on(int device) {
    while (held > 0 && ring[oldest].due <= nanoseconds()) {
        if (write(device, ring[oldest].bytes, ring[oldest].length) < 0) warn("a packet is lost");
        oldest = (oldest + 1) % CAPACITY;
        held--;
    }
}

/* Sleeps until a packet comes, or the oldest is due. */
static void await_work(int device) {
    struct pollfd input = {.fd = device, .events = held < CAPACITY ? POLLIN : 0};
    int64_t wait = held > 0 ? ring[oldest].due - nanoseconds() : SECOND;
    if (wait <= 0) return;
    struct timespec timeout = {.tv_sec = wait / SECOND, .tv_nsec = wait % SECOND};
    ppoll(&input, 1, &timeout, NULL);
}

int main(int count, char **words) {
    if (count != 3) errx(2, "usage: relay DEVICE MICROSECONDS");
    int device = attach(words[1]);
    int64_t delay = atoll(words[2]) * 1000;
    prctl(PR_SET_TIMERSLACK, 1);
    if (daemon(1, 0) < 0) err(1, "cannot go into the background");
    for (;;) {
        take_in(device, delay);
        pass_on(device);
        await_work(device);
    }
}
