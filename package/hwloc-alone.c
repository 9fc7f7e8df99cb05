/* Lets Debian's static hwloc do without udev, which only names disks, and without hwloc's plugins,
 * which only find devices and would call into the MPI's own hwloc. package.sh renames its calls. */
#include <stddef.h>

void *absent_dlopen(const char *file, int flags) { return NULL; }
void *absent_udev_new(void) { return NULL; }

/* hwloc calls these only when it has a udev. */
void *udev_unref(void *udev) { return NULL; }
void *udev_device_unref(void *device) { return NULL; }
void *udev_device_new_from_subsystem_sysname(void *udev, const char *subsystem, const char *name) { return NULL; }
const char *udev_device_get_property_value(void *device, const char *key) { return NULL; }
