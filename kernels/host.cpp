// The CPU's entry points to the kernel's source. build.rs links them into the binary.
#include "ping.h"

extern "C" void rdmapulse_run_job(Job* job, void (*step)(void*), void* context) {
  run_job(*job, Idle{step, context});
}

extern "C" void rdmapulse_knock(const Queue* queue, Progress* progress, const Buffers* buffers) {
  post_word(*queue, *progress, *buffers, 0);
}

extern "C" void rdmapulse_reap(const Queue* queue, Progress* progress) { reap(*queue, *progress); }
