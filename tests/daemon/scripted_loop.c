/* A 10 kHz loop with a deadline of 20 us and made-up times. It answers each line of stdin with a number.
 *
 *   o NAME, g NAME   open it, for a thread or on the GPU of gpu.kernel_on_cpu; answers with the error
 *   r COUNT NS       record that many cycles of this round trip, which is -1 for no reply
 *   b COUNT NS       record that many cycles that end this long before they start
 *   w COUNT NS       record that many through a second recorder, which was attached at the opening
 *   s COUNT          skip that many cycles
 */
#include <rdmapulse.h>

int main(void) {
  const unsigned char gpu[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  const rdmapulse_u64 period_ns = 100000, deadline_ns = 20000;
  rdmapulse_u64 due = 0x0102030405060708ull;
  rdmapulse_recorder recorder = rdmapulse_attach(NULL), second = recorder;
  rdmapulse_loop loop;
  char line[256], name[200];
  while (fgets(line, sizeof line, stdin)) {
    long long count = 0, ns = 0;
    int error = 0;
    if ((line[0] == 'o' || line[0] == 'g') && sscanf(line + 1, "%199s", name) == 1) {
      error = rdmapulse_open_on_gpu(&loop, name, period_ns, deadline_ns, line[0] == 'g' ? gpu : NULL, 0);
      recorder = second = rdmapulse_attach(loop.ring);
    } else if (sscanf(line + 1, "%lld %lld", &count, &ns) > 0) {
      for (; count > 0; --count, due += period_ns) {
        if (line[0] == 'r') rdmapulse_record(&recorder, due, ns < 0 ? RDMAPULSE_NO_REPLY : due + (rdmapulse_u64)ns);
        if (line[0] == 'b') rdmapulse_record(&recorder, due, due - (rdmapulse_u64)ns);
        if (line[0] == 'w') rdmapulse_record(&second, due, due + (rdmapulse_u64)ns);
      }
    }
    printf("%d\n", error);
    fflush(stdout);
  }
  return 0;
}
