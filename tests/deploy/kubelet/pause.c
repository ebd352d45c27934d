/* Holds a pod's namespaces, as the `pause` image of Kubernetes does. */
#include <signal.h>
#include <unistd.h>

int main(void) {
  signal(SIGTERM, _exit);
  for (;;) pause();
}
