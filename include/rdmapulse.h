/* SPDX-License-Identifier: Apache-2.0
 *
 * Lets a control loop report each of its cycles to the rdmapulse daemon on the same host.
 * It is for C, C++ and CUDA on Linux, and there is nothing to link. docs/guides/control-loop.md is its manual.
 *
 *   rdmapulse_loop loop;
 *   rdmapulse_open(&loop, "mirror", period_ns, deadline_ns);     // or rdmapulse_open_cuda
 *   rdmapulse_recorder recorder = rdmapulse_attach(loop.ring);   // in the thread or kernel that runs the loop
 *   rdmapulse_record(&recorder, start_ns, end_ns);               // once in each cycle
 *   rdmapulse_close(&loop);
 *
 * With a strict -std=c11, include this header first or define _DEFAULT_SOURCE.
 */
#ifndef RDMAPULSE_H
#define RDMAPULSE_H

#ifndef __CUDACC_RTC__
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#endif

#ifdef __CUDACC__
#define RDMAPULSE_ANYWHERE static __host__ __device__ __forceinline__
#else
#define RDMAPULSE_ANYWHERE static inline
#endif

/* How many cycles the ring holds: a power of two from 1,024 to 16,777,216. Each takes 16 bytes. */
#ifndef RDMAPULSE_CAPACITY
#define RDMAPULSE_CAPACITY 262144u
#endif

/* Pass this as the end of a cycle whose reply never came. */
#define RDMAPULSE_NO_REPLY (~0ull)

typedef unsigned long long rdmapulse_u64;

/* The start of a ring's file, in version 1 of the layout. The samples follow it. All numbers are little-endian. */
typedef struct rdmapulse_ring {
  char magic[12]; /* "rdmapulse", padded with zeros. */
  unsigned version;
  rdmapulse_u64 capacity;
  rdmapulse_u64 period_ns;
  rdmapulse_u64 deadline_ns;
  rdmapulse_u64 opened_ns;      /* Since the Unix epoch. */
  unsigned char gpu_uuid[16];   /* All zeros if the loop uses no GPU. */
  rdmapulse_u64 mps_control[2]; /* The device and inode of its MPS control socket, or zeros. */
  char unused[48];
  rdmapulse_u64 recorded;        /* How many cycles have been recorded. It has a cache line of its own. */
  rdmapulse_u64 has_two_writers; /* Not zero once a thread has found that another records here too. */
  char padding[112];
} rdmapulse_ring;

/* One cycle. Its check covers its number too, so a reader can tell a torn or an overwritten sample without a fence. */
typedef struct rdmapulse_sample {
  rdmapulse_u64 start_ns;
  unsigned round_trip_ns; /* All ones if there was no reply. */
  unsigned check;
} rdmapulse_sample;

/* The state of the one thread that records. Keep it in a local variable. */
typedef struct rdmapulse_recorder {
  rdmapulse_ring *ring;
  rdmapulse_u64 next;
  unsigned mask;
} rdmapulse_recorder;

/* Continues after the last recorded cycle, so each launch of a kernel may attach anew. A null ring records nothing. */
RDMAPULSE_ANYWHERE rdmapulse_recorder rdmapulse_attach(rdmapulse_ring *ring) {
  rdmapulse_recorder recorder;
  recorder.ring = ring;
  recorder.next = ring ? *(volatile rdmapulse_u64 *)&ring->recorded : 0;
  recorder.mask = ring ? (unsigned)ring->capacity - 1 : 0;
  return recorder;
}

/* Records one cycle. It never waits, and makes no system call. Both times are from one clock that does not step.
 * A gap between two starts shows the daemon how many cycles did not run. A cycle that ends before it starts is not
 * judged. */
RDMAPULSE_ANYWHERE void rdmapulse_record(rdmapulse_recorder *recorder, rdmapulse_u64 start_ns, rdmapulse_u64 end_ns) {
  if (!recorder->ring) return;
  const rdmapulse_u64 number = recorder->next++, length = end_ns - start_ns;
  const unsigned round_trip_ns = end_ns == RDMAPULSE_NO_REPLY ? ~0u : length < ~1u ? (unsigned)length : ~1u;
  const unsigned sum = (unsigned)recorder->next * 0x9e3779b1u + (unsigned)start_ns * 0x85ebca6bu +
                       (unsigned)(start_ns >> 32) * 0xc2b2ae35u + round_trip_ns * 0x27d4eb2fu;
  const unsigned check = end_ns < start_ns ? ~sum : sum;
  volatile rdmapulse_sample *sample = (rdmapulse_sample *)(recorder->ring + 1) + ((unsigned)number & recorder->mask);
#ifdef __CUDA_ARCH__
  asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(sample), "l"(start_ns),
               "l"((rdmapulse_u64)check << 32 | round_trip_ns));
#else
  /* A kernel leaves this out, since it would wait for a read across PCIe. */
  if (*(volatile rdmapulse_u64 *)&recorder->ring->recorded != number) recorder->ring->has_two_writers = 1;
  sample->start_ns = start_ns;
  sample->round_trip_ns = round_trip_ns;
  sample->check = check;
#endif
  *(volatile rdmapulse_u64 *)&recorder->ring->recorded = recorder->next;
}

/* Nanoseconds on a clock that does not step: the GPU's global timer in a kernel, and CLOCK_MONOTONIC on the host. */
RDMAPULSE_ANYWHERE rdmapulse_u64 rdmapulse_now_ns(void) {
#ifdef __CUDA_ARCH__
  rdmapulse_u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (rdmapulse_u64)now.tv_sec * 1000000000ull + (rdmapulse_u64)now.tv_nsec;
#endif
}

#ifndef __CUDACC_RTC__

#define RDMAPULSE_FILE_BYTES (sizeof(rdmapulse_ring) + sizeof(rdmapulse_sample) * RDMAPULSE_CAPACITY)

/* An open loop. After a failure to open it, both rings are null, and the other calls do nothing. */
typedef struct rdmapulse_loop {
  rdmapulse_ring *ring;        /* For a thread of this process. */
  rdmapulse_ring *device_ring; /* For a kernel, after rdmapulse_open_cuda. */
  size_t bytes;
  int file;
} rdmapulse_loop;

static inline const char *rdmapulse_variable_or_(const char *name, const char *otherwise) {
  const char *value = getenv(name);
  return value && *value ? value : otherwise;
}

/* Fills and maps a new file. Writing it out in full makes a lack of space an error here, and not a signal later. */
static inline int rdmapulse_map_(rdmapulse_loop *loop) {
  const int error = posix_fallocate(loop->file, 0, (off_t)loop->bytes);
  if (error) return error;
  if (fchmod(loop->file, 0644) || flock(loop->file, LOCK_EX | LOCK_NB)) return errno;
  void *memory = mmap(NULL, loop->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, loop->file, 0);
  if (memory == MAP_FAILED) return errno;
  /* Recording must not meet a page fault. Where locking is not allowed, the pages are at least present. */
  memset(memory, 0, loop->bytes);
  (void)mlock(memory, loop->bytes);
  loop->ring = (rdmapulse_ring *)memory;
  return 0;
}

/* Gives the draft the loop's name, unless a running program holds the file of that name. */
static inline int rdmapulse_publish_(const char *draft, const char *path) {
  const unsigned no_replace = 1; /* RENAME_NOREPLACE */
  if (!syscall(SYS_renameat2, AT_FDCWD, draft, AT_FDCWD, path, no_replace)) return 0;
  const int old = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (old < 0) return rename(draft, path) ? errno : 0;
  /* Another program may have replaced the old file between the opening and the locking. */
  struct stat locked, named;
  const int is_taken =
      flock(old, LOCK_EX | LOCK_NB) || (!fstat(old, &locked) && !lstat(path, &named) && locked.st_ino != named.st_ino);
  const int error = is_taken ? EBUSY : rename(draft, path) ? errno : 0;
  close(old);
  return error;
}

/* Unmaps the ring. Its file stays, so the loop reads as stopped and the daemon still keeps off its GPU. */
static inline void rdmapulse_close(rdmapulse_loop *loop) {
  if (loop->ring) munmap(loop->ring, loop->bytes);
  if (loop->file >= 0) close(loop->file);
  loop->ring = loop->device_ring = NULL;
  loop->file = -1;
}

/* Like rdmapulse_open, for a loop that uses a GPU through the driver's API or another language. `gpu_uuid` is the 16
 * bytes of cuDeviceGetUuid, and `is_mps_client` is the value of CU_DEVICE_ATTRIBUTE_MPS_ENABLED. */
static inline int rdmapulse_open_on_gpu(rdmapulse_loop *loop, const char *name, rdmapulse_u64 period_ns,
                                        rdmapulse_u64 deadline_ns, const void *gpu_uuid, int is_mps_client) {
  const char *folder = rdmapulse_variable_or_("RDMAPULSE_LOOP_DIR", "/dev/shm/rdmapulse");
  const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");
  const rdmapulse_u64 hour_ns = 3600000000000ull, capacity = RDMAPULSE_CAPACITY;
  char path[4096], draft[4096], control[4096];
  struct timespec now;
  struct stat socket;
  loop->ring = loop->device_ring = NULL;
  loop->bytes = RDMAPULSE_FILE_BYTES;
  loop->file = -1;
  if (!length || length > 64 || name[length] || name[0] == '.') return EINVAL;
  if ((period_ns && period_ns < 100) || period_ns > hour_ns || deadline_ns > 4000000000ull) return EINVAL;
  if (capacity < 1024 || capacity > 1u << 24 || capacity & (capacity - 1)) return EINVAL;
  if (strlen(folder) > sizeof path - 128) return ENAMETOOLONG;
  snprintf(path, sizeof path, "%.3968s/%.64s.ring", folder, name);
  snprintf(draft, sizeof draft, "%.3968s/.%.64s.XXXXXX", folder, name);

  if (!mkdir(folder, 0700) && chmod(folder, 01777)) return errno;
  loop->file = mkstemp(draft);
  if (loop->file < 0) return errno;
  int error = fcntl(loop->file, F_SETFD, FD_CLOEXEC) ? errno : rdmapulse_map_(loop);
  if (!error) {
    rdmapulse_ring *ring = loop->ring;
    clock_gettime(CLOCK_REALTIME, &now);
    memcpy(ring->magic, "rdmapulse", 9);
    ring->version = 1;
    ring->capacity = capacity;
    ring->period_ns = period_ns;
    ring->deadline_ns = deadline_ns;
    ring->opened_ns = (rdmapulse_u64)now.tv_sec * 1000000000ull + (rdmapulse_u64)now.tv_nsec;
    if (gpu_uuid) memcpy(ring->gpu_uuid, gpu_uuid, sizeof ring->gpu_uuid);
    snprintf(control, sizeof control, "%.4000s/control",
             rdmapulse_variable_or_("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"));
    if (is_mps_client && !stat(control, &socket)) {
      ring->mps_control[0] = socket.st_dev;
      ring->mps_control[1] = socket.st_ino;
    }
    error = rdmapulse_publish_(draft, path);
  }
  if (error) {
    unlink(draft);
    rdmapulse_close(loop);
  }
  return error;
}

/* Opens a loop for a CPU thread. The daemon need not be running.
 *
 * `name` is 1 to 64 letters, digits, dashes, underscores and dots, and does not start with a dot. `period_ns` is from
 * 100 ns to an hour, or 0 if the cycles keep no timetable. `deadline_ns` is 4 s at most, or 0 for the period.
 *
 * Returns 0, or a number for strerror: EINVAL for a bad argument, EBUSY if a running program has this name, EPERM if
 * another user has had it, and EACCES or ENOSPC if the folder cannot take the file. */
static inline int rdmapulse_open(rdmapulse_loop *loop, const char *name, rdmapulse_u64 period_ns,
                                 rdmapulse_u64 deadline_ns) {
  return rdmapulse_open_on_gpu(loop, name, period_ns, deadline_ns, NULL, 0);
}

#if defined(__CUDACC__) || defined(CUDART_VERSION)

/* Like rdmapulse_open, for a kernel on the current device. Pass `device_ring` to the kernel. If CUDA fails, it returns
 * ENODEV, and cudaGetLastError has the cause. */
static inline int rdmapulse_open_cuda(rdmapulse_loop *loop, const char *name, rdmapulse_u64 period_ns,
                                      rdmapulse_u64 deadline_ns) {
  /* This is cudaDevAttrMpsEnabled, which toolkits and drivers before CUDA 12.3 lack. */
  const enum cudaDeviceAttr mps_enabled = (enum cudaDeviceAttr)133;
  struct cudaDeviceProp properties;
  int device = 0, is_mps_client = 0;
  loop->ring = loop->device_ring = NULL;
  loop->file = -1;
  if (cudaGetDevice(&device) || cudaGetDeviceProperties(&properties, device)) return ENODEV;
  if (cudaDeviceGetAttribute(&is_mps_client, mps_enabled, device)) (void)cudaGetLastError();
  const int error = rdmapulse_open_on_gpu(loop, name, period_ns, deadline_ns, properties.uuid.bytes, is_mps_client);
  if (error) return error;
  if (!cudaHostRegister(loop->ring, loop->bytes, cudaHostRegisterMapped)) {
    if (!cudaHostGetDevicePointer((void **)&loop->device_ring, loop->ring, 0)) return 0;
    (void)cudaHostUnregister(loop->ring);
  }
  rdmapulse_close(loop);
  return ENODEV;
}

/* Closes a loop of rdmapulse_open_cuda. Its kernel must have ended. */
static inline void rdmapulse_close_cuda(rdmapulse_loop *loop) {
  if (loop->device_ring) (void)cudaHostUnregister(loop->ring);
  rdmapulse_close(loop);
}

#endif /* CUDA */
#endif /* __CUDACC_RTC__ */
#endif /* RDMAPULSE_H */
