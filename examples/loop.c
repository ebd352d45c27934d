/* A 1 kHz control loop in a CPU thread, which reports its cycles to rdmapulse.
 *
 *   cc -O2 -Iinclude examples/loop.c -o loop && ./loop mirror 60
 */
#include <rdmapulse.h>

#define PERIOD_NS 1000000ull
#define DEADLINE_NS 500000ull

static void sleep_until(rdmapulse_u64 ns) {
  const struct timespec time = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR) {
  }
}

/* A real loop would read its sensor, compute, and drive its actuator here. */
static void control(void) {
  for (const rdmapulse_u64 end = rdmapulse_now_ns() + 5000; rdmapulse_now_ns() < end;) {
  }
}

int main(int count, char **words) {
  if (count != 3 || atof(words[2]) <= 0) {
    fprintf(stderr, "usage: %s NAME SECONDS\n", words[0]);
    return 2;
  }
  rdmapulse_loop loop;
  const int error = rdmapulse_open(&loop, words[1], PERIOD_NS, DEADLINE_NS);
  if (error) {
    fprintf(stderr, "cannot open the loop %s: %s\n", words[1], strerror(error));
    return 1;
  }

  rdmapulse_recorder recorder = rdmapulse_attach(loop.ring);
  rdmapulse_u64 due = rdmapulse_now_ns();
  for (const rdmapulse_u64 last = due + (rdmapulse_u64)(atof(words[2]) * 1e9); due < last;) {
    sleep_until(due);
    control();
    /* The time counts from when the cycle was due, so a late start is a part of it. */
    const rdmapulse_u64 end = rdmapulse_now_ns();
    rdmapulse_record(&recorder, due, end);
    due += ((end - due) / PERIOD_NS + 1) * PERIOD_NS;
  }
  rdmapulse_close(&loop);
  return 0;
}
