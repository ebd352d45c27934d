// The GPU's entry points. build_ptx.py compiles this file into rdmapulse.ptx.
#include "ping.h"
#include "post_cost.h"

// One block of one thread for each lane, so that no lane waits on another's branch.
extern "C" __global__ void __launch_bounds__(1, 1) rdmapulse_burst(const __grid_constant__ Lanes lanes) {
  run_job(*(Job*)lanes.jobs[blockIdx.x], Idle{});
}

extern "C" __global__ void __launch_bounds__(1, 1) rdmapulse_post_cost(Job* job, Post post) {
  if (blockIdx.x == 0) {
    time_posts(*job, post);
  } else {
    echo(job->queue.doorbell, job->plan.count);
  }
}
