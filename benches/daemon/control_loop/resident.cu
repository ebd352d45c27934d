// A resident control loop that keeps its own exact list of round trips. It prints its figures as JSON.
//
//   resident PERIOD_NS SECONDS    runs the loop; with 0 seconds, measures what one record costs
#include <rdmapulse.h>

#include <algorithm>
#include <numeric>
#include <vector>

using u64 = rdmapulse_u64;

struct Tally {
  u64 cycles, skipped, busy_clocks, clocks, ns;
  unsigned sensor;
};

// Each cycle reads host memory across PCIe, and one in 64 works for up to 4 us more, so that there is a tail.
template <bool RECORDS>
__global__ void control_loop(rdmapulse_ring *ring, Tally *tally, unsigned *list, u64 period_ns, u64 slots) {
  rdmapulse_recorder recorder = rdmapulse_attach(ring);
  u64 due = rdmapulse_now_ns() + 1000000, cycles = 0, skipped = 0, busy_clocks = 0;
  const u64 first_ns = rdmapulse_now_ns(), first_clock = clock64();
  for (unsigned random = 1; cycles + skipped < slots; ++cycles) {
    while (rdmapulse_now_ns() < due) {
    }
    random = random * 1664525u + 1013904223u + *(volatile unsigned *)&tally->sensor;
    const u64 worked = rdmapulse_now_ns() + (random >> 26 ? 0 : random >> 14 & 4095);
    u64 end;
    while ((end = rdmapulse_now_ns()) < worked) {
    }
    const u64 before = clock64();
    if (RECORDS) rdmapulse_record(&recorder, due, end);
    busy_clocks += clock64() - before;
    list[cycles] = end - due;
    for (due += period_ns; period_ns && due < end; due += period_ns) ++skipped;
  }
  *tally = {cycles, skipped, busy_clocks, clock64() - first_clock, rdmapulse_now_ns() - first_ns, 0};
}

static void check(int error) {
  if (!error) return;
  fprintf(stderr, "failed with %d: %s\n", error, cudaGetErrorString(cudaGetLastError()));
  exit(1);
}

int main(int, char **words) {
  const u64 period_ns = atoll(words[1]), seconds = atoll(words[2]);
  const u64 slots = seconds ? seconds * 1000000000 / period_ns : 50000;
  rdmapulse_loop loop;
  Tally *tally;
  unsigned *list;
  check(rdmapulse_open_cuda(&loop, "resident", period_ns, 0));
  check(cudaHostAlloc(&tally, sizeof *tally, cudaHostAllocMapped));
  check(cudaMalloc(&list, slots * sizeof *list));
  const auto run = [&](auto kernel, u64 period) {
    *tally = {};
    kernel<<<1, 1>>>(loop.device_ring, tally, list, period, slots);
    check(cudaDeviceSynchronize());
    return *tally;
  };
  if (seconds == 0) {
    for (int round = 0; round < 6; ++round) {
      const Tally bare = run(control_loop<false>, period_ns), paced = run(control_loop<true>, period_ns);
      const double clocks = double(paced.busy_clocks - bare.busy_clocks) / paced.cycles;
      const double flat_out_ns = double(run(control_loop<true>, 0).ns) - run(control_loop<false>, 0).ns;
      printf("{\"paced_ns\": %f, \"back_to_back_ns\": %f}\n", clocks * paced.ns / paced.clocks, flat_out_ns / slots);
    }
  } else {
    sleep(2);
    const Tally found = run(control_loop<true>, period_ns);
    std::vector<unsigned> times(found.cycles);
    check(cudaMemcpy(times.data(), list, times.size() * sizeof *list, cudaMemcpyDeviceToHost));
    std::sort(times.begin(), times.end());
    const u64 late = times.end() - std::upper_bound(times.begin(), times.end(), period_ns);
    printf("{\"cycles\": %llu, \"missed\": %llu, \"sum_ns\": %llu", found.cycles, found.skipped + late,
           std::accumulate(times.begin(), times.end(), 0ull));
    for (const u64 thousandths : {0, 500, 900, 990, 999, 1000}) {
      const u64 rank = std::max(1ull, (found.cycles * thousandths + 999) / 1000);
      printf(", \"%g\": %u", thousandths / 1e3, times[rank - 1]);
    }
    puts("}");
  }
  rdmapulse_close_cuda(&loop);
}
