/* Stands in for libcuda.so.1, with four GPUs in prohibited mode: the daemon lists them, and runs nothing.
 * cuInit fails unless the sandbox allows what the real one is known to ask of the system. With NO_SANDBOX defined, it
 * asks for nothing. If the file `no-fabric-manager` exists at its first call, it fails for good, as on an NVSwitch host. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { OPERATING_SYSTEM_ERROR = 304, SYSTEM_NOT_READY = 802 };
enum { COMPUTE_MODE = 20, PROHIBITED = 2, PCI_BUS = 33, CAPABILITY_MAJOR = 75 };

#define NEED(condition)                    \
  if (!(condition)) {                      \
    perror("libcuda stand-in: " #condition); \
    return OPERATING_SYSTEM_ERROR;         \
  }

#ifdef NO_SANDBOX
static int try_sandbox(void) { return 0; }
#else
static int opened(int descriptor) { return descriptor >= 0 && close(descriptor) == 0; }

static int try_sandbox(void) {
  cpu_set_t cpus;
  int policy;
  NEED(opened(open("/dev/nvidiactl", O_RDWR)));
  NEED(opened(open("/proc/devices", O_RDONLY)));
  NEED(opened(open("/proc/thread-self/comm", O_WRONLY)));
  NEED(opened(open("/sys/devices/system/node", O_RDONLY)));
  NEED(opened(memfd_create("cuda", 0)));
  NEED(opened(socket(AF_UNIX, SOCK_SEQPACKET, 0)));
  NEED(getenv("CUDA_CACHE_PATH") && access(getenv("CUDA_CACHE_PATH"), W_OK) == 0);
  NEED(syscall(SYS_get_mempolicy, &policy, NULL, 0, NULL, 0) == 0);
  NEED(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && sched_setaffinity(0, sizeof cpus, &cpus) == 0);
  void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  NEED(code != MAP_FAILED && mlock(code, 4096) == 0 && munmap(code, 4096) == 0);
  return 0;
}
#endif

int cuInit(unsigned flags) {
  (void)flags;
  static int calls, was_too_early;
  if (calls++ == 0) was_too_early = access("no-fabric-manager", F_OK) == 0;
  return was_too_early ? SYSTEM_NOT_READY : try_sandbox();
}

int cuDriverGetVersion(int *version) { return *version = 12020, 0; }
int cuDeviceGetCount(int *count) { return *count = 4, 0; }
int cuDeviceGet(int *gpu, int ordinal) { return *gpu = ordinal, 0; }
int cuDeviceGetName(char *name, int size, int gpu) { return snprintf(name, size, "stand-in %d", gpu), 0; }
int cuDeviceGetUuid_v2(char *uuid, int gpu) { return memset(uuid, gpu + 1, 16), 0; }
int cuGetErrorName(int error, const char **text) { return (void)error, *text = "CUDA_ERROR_OPERATING_SYSTEM", 0; }
int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

int cuDeviceGetAttribute(int *value, int attribute, int gpu) {
  *value = attribute == COMPUTE_MODE ? PROHIBITED : attribute == PCI_BUS ? 16 + gpu : attribute == CAPABILITY_MAJOR ? 9 : 0;
  return 0;
}
