/* In each round, several threads open one name at the same moment. It prints the rounds in which not exactly one did. */
#include <rdmapulse.h>
// The header must come first.
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 1500 };

static pthread_barrier_t barrier;
static _Atomic int opened[ROUNDS];

static void *race(void *unused) {
  for (int round = 0; round < ROUNDS; round++) {
    rdmapulse_loop loop;
    char name[32];
    /* Each name is new in one round, and is that of a stopped loop in the next. */
    snprintf(name, sizeof name, "race-%d", round / 2);
    pthread_barrier_wait(&barrier);
    const int error = rdmapulse_open(&loop, name, 0, 0);
    opened[round] += !error ? 1 : error == EBUSY ? 0 : THREADS;
    pthread_barrier_wait(&barrier);
    rdmapulse_close(&loop);
  }
  return unused;
}

int main(void) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, race, NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  for (int round = 0; round < ROUNDS; round++) {
    if (opened[round] != 1) printf("%d ", round);
  }
  return 0;
}
