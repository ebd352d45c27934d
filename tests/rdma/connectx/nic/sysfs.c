#include "sysfs.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "address.h"
#include "options.h"

// libibverbs wants a character device whose numbers are those in sysfs. Any will do.
#define REAL_DEVICE_FILE "/dev/null"
#define RDMA_CLASSES "/sys/class/infiniband"
#define PCI_ADDRESS "0000:00:09.0"
#define FUNCTION "devices/pci0000:00/" PCI_ADDRESS
#define NIC FUNCTION "/infiniband/mlx5_0"
#define VERBS FUNCTION "/infiniband_verbs/uverbs0"
#define PORT NIC "/ports/1"

static char root[PATH_MAX / 2];

// The path of `name` below the root, with its directories made.
static const char *prepare(const char *name) {
  static char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0755);
    *slash = '/';
  }
  return path;
}

// Another process of the same host may be reading the file, so it is replaced in one step.
__attribute__((format(printf, 2, 3))) static void put(const char *name, const char *format, ...) {
  const char *path = prepare(name), *draft = shared_path("draft-%d", getpid());
  FILE *file = fopen(draft, "we");
  if (!file) fatal("cannot write %s: %m", draft);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(file, format, arguments);
  va_end(arguments);
  fputc('\n', file);
  fclose(file);
  rename(draft, path);
}

static void put_link(const char *name, const char *target) {
  if (symlink(target, prepare(name)) != 0 && errno != EEXIST) fatal("cannot link %s: %m", name);
}

static void put_gid(int index) {
  const struct gid gid = gid_of(options.host, options.roce);
  char name[NAME_MAX], text[sizeof gid.bytes * 3], *end = text;
  for (size_t i = 0; i < sizeof gid.bytes; i += 2) {
    end += sprintf(end, "%s%02x%02x", i ? ":" : "", gid.bytes[i], gid.bytes[i + 1]);
  }
  snprintf(name, sizeof name, PORT "/gids/%d", index);
  put(name, "%s", text);
  snprintf(name, sizeof name, PORT "/gid_attrs/types/%d", index);
  put(name, "%s", index == ROCE_V2_GID_INDEX ? "RoCE v2" : "IB/RoCE v1");
}

void sysfs_create(void) {
  snprintf(root, sizeof root, "%s", shared_path("sys-%d", options.host));
  struct stat device;
  if (stat(REAL_DEVICE_FILE, &device) != 0) fatal("cannot find " REAL_DEVICE_FILE ": %m");

  put(FUNCTION "/modalias", "pci:v000015B3d00001021sv000015B3sd00000041bc02sc07i00");
  put(FUNCTION "/vendor", "0x15b3");
  put("class/infiniband_verbs/abi_version", "6");
  put(VERBS "/abi_version", "1");
  put(VERBS "/dev", "%u:%u", major(device.st_rdev), minor(device.st_rdev));
  put(VERBS "/ibdev", "mlx5_0");
  put(NIC "/node_type", "1: CA");
  put(NIC "/node_guid", "0002:c903:0000:%04x", options.host);
  put(NIC "/fw_ver", "28.39.1002");
  put(NIC "/hca_type", "MT4129");
  put(NIC "/board_id", "STAND_IN");
  put(PORT "/state", "4: ACTIVE");
  put(PORT "/link_layer", "%s", options.roce ? "Ethernet" : "InfiniBand");
  put(PORT "/rate", "400 Gb/sec (4X NDR)");
  if (options.forced_class) put(NIC "/tc/1/traffic_class", "Global tclass=%d", options.forced_class);
  put(PORT "/pkeys/0", "0xffff");
  for (int index = 0; index < gid_count(options.roce); index++) put_gid(index);
  put_link(NIC "/device", "../../../" PCI_ADDRESS);
  put_link(VERBS "/device", "../../../" PCI_ADDRESS);
  put_link("class/infiniband/mlx5_0", "../../" NIC);
  put_link("class/infiniband_verbs/uverbs0", "../../" VERBS);
  setenv("SYSFS_PATH", root, 1);
}

const char *sysfs_redirect(const char *path) {
  static __thread char redirected[PATH_MAX];
  if (!path) return path;
  if (strcmp(path, DEVICE_FILE) == 0) return REAL_DEVICE_FILE;
  if (strncmp(path, RDMA_CLASSES, strlen(RDMA_CLASSES)) != 0) return path;
  snprintf(redirected, sizeof redirected, "%s%s", root, path + strlen("/sys"));
  return redirected;
}
