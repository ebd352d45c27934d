// A 10 kHz control loop in a resident CUDA kernel, which reports its cycles to rdmapulse.
//
//   nvcc -O2 -Iinclude examples/loop.cu -o loop && ./loop mirror 60
#include <rdmapulse.h>

constexpr rdmapulse_u64 PERIOD_NS = 100000, DEADLINE_NS = 20000;

__global__ void control_loop(rdmapulse_ring *ring, const volatile unsigned *sensor, rdmapulse_u64 length_ns) {
  rdmapulse_recorder recorder = rdmapulse_attach(ring);
  rdmapulse_u64 due = rdmapulse_now_ns();
  for (const rdmapulse_u64 last = due + length_ns; due < last;) {
    while (rdmapulse_now_ns() < due) {
    }
    // A real loop would send its request and wait for the reply here. This one reads host memory across PCIe.
    const bool has_reply = *sensor == 0;
    // The time counts from when the cycle was due, so a late start is a part of it.
    const rdmapulse_u64 end = has_reply ? rdmapulse_now_ns() : RDMAPULSE_NO_REPLY;
    rdmapulse_record(&recorder, due, end);
    due += ((rdmapulse_now_ns() - due) / PERIOD_NS + 1) * PERIOD_NS;
  }
}

int main(int count, char **words) {
  if (count != 3 || atof(words[2]) <= 0) {
    fprintf(stderr, "usage: %s NAME SECONDS\n", words[0]);
    return 2;
  }
  rdmapulse_loop loop;
  if (const int error = rdmapulse_open_cuda(&loop, words[1], PERIOD_NS, DEADLINE_NS)) {
    const char *cause = error == ENODEV ? cudaGetErrorString(cudaGetLastError()) : strerror(error);
    fprintf(stderr, "cannot open the loop %s: %s\n", words[1], cause);
    return 1;
  }
  // A daemon that is no client of this program's MPS server is given a moment to leave the GPU.
  sleep(2);

  unsigned *sensor;
  cudaError_t status = cudaHostAlloc(&sensor, sizeof *sensor, cudaHostAllocMapped);
  if (!status) {
    *sensor = 0;
    control_loop<<<1, 1>>>(loop.device_ring, sensor, static_cast<rdmapulse_u64>(atof(words[2]) * 1e9));
    status = cudaGetLastError();
  }
  if (!status) status = cudaDeviceSynchronize();
  if (status) fprintf(stderr, "the kernel failed: %s\n", cudaGetErrorString(status));
  rdmapulse_close_cuda(&loop);
  return status ? 1 : 0;
}
