/* A libcuda.so that is the real libcuda.so.1, but for one launch after the file `fault` appears. That kernel gets
 * jobs at no address, and faults at its first load, which harms only its own process. */
#include <dlfcn.h>
#include <stdint.h>
#include <unistd.h>

typedef int Launch(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared,
                   void *stream, void **arguments, void **extra);

int cuLaunchKernel(void *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void *stream, void **arguments, void **extra) {
  Launch *real = (Launch *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
  uint64_t nowhere[256] = {8};
  void *bad[] = {nowhere};
  return real(kernel, gx, gy, gz, bx, by, bz, shared, stream, unlink("fault") == 0 ? bad : arguments, extra);
}
