// What the NIC tells the tests, as files in CONNECTX_DIR.
#pragma once

#include <stdint.h>

#define ACCOUNT_FIELDS(FIELD)                                                               \
  FIELD(device_opens)                                                                       \
  FIELD(objects)      /* Those that exist now, open devices among them. */                  \
  FIELD(objects_left) /* Those that outlived their device, or were there at the exit. */    \
  FIELD(most_uars)    /* The most doorbell pages that it has had at once. */                \
  FIELD(requests)                                                                           \
  FIELD(devx_requests)                                                                      \
  FIELD(gpu_queue_requests) /* Those that were fetched from GPU memory. */                  \
  FIELD(gpu_payloads)       /* Messages that were read from GPU memory or written to it. */ \
  FIELD(scattered_to_cqe)                                                                   \
  FIELD(index_wraps)                                                                        \
  FIELD(error_completions)                                                                  \
  FIELD(flushed_completions)                                                                \
  FIELD(delayed_requests)                                                                   \
  FIELD(damaged_payloads)                                                                   \
  FIELD(late_results)                                                                       \
  FIELD(dma_buf_regions)                                                                    \
  FIELD(peermem_regions)                                                                    \
  FIELD(data_direct_regions)                                                                \
  FIELD(exited)

// Counts of what this process did. A message counts at the end that posted it.
struct account {
#define DECLARE(name) uint64_t name;
  ACCOUNT_FIELDS(DECLARE)
#undef DECLARE
};

extern struct account account;

// Writes the account to `account-PID.json`, if it has changed.
void report_account(void);

// Adds a line to the file `name`.
__attribute__((format(printf, 2, 3))) void report_line(const char *name, const char *format, ...);

// Adds a line to `violations`: the program did what a ConnectX does not allow.
#define report_violation(...) report_line("violations", __VA_ARGS__)
