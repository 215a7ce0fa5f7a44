/* Stands in for the driver, to cause what a real one can't be made to do. It runs no kernel. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cuInit(unsigned flags) {
    if (access(STATE "/hang", F_OK) == 0) pause();
    return access(STATE "/broken", F_OK) == 0 ? 999 : 0;
}
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int length, int device) { strncpy(name, "Fake GPU", length); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 9 : 0; return 0; }
/* Refuses a block that is too large, as the real one does. */
int cuLaunchKernel(void *kernel, unsigned x, unsigned y, unsigned z, unsigned threads) { return threads > 1024; }
/* As when another process holds the GPU in exclusive mode. */
int cuDevicePrimaryCtxRetain(void **context, int device) { return 46; }
