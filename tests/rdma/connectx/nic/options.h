// What the NIC is like, and which faults it has.
//
// Options are words, such as "roce host=2 delay_us=3000". They come from the variable CONNECTX_OPTIONS, and then from
// the file `options-HOST` in CONNECTX_DIR. That file is read again and again, so a test can switch faults on and off.
#pragma once

#include <stdbool.h>

enum polling {
  POLL_THREAD,  // A thread looks at the doorbells between short sleeps.
  POLL_SPIN,    // It never sleeps, which takes a spare core.
  POLL_CLOCK,   // The program's own threads look whenever they read the clock. Not for a process that uses CUDA.
};

// A payload is damaged if it goes to or from GPU memory, to or from a DEVX queue pair, or always.
enum damage { DAMAGE_NONE, DAMAGE_GPU, DAMAGE_DEVX, DAMAGE_ALL };

enum refused_keys { REFUSE_NONE, REFUSE_LOCAL, REFUSE_REMOTE };

struct options {
  int host;  // It gives the port its addresses, and is from 1 to 254.
  int poll;  // thread, spin or clock
  bool roce;
  bool no_blueflame;
  bool no_devx;
  bool big_endian_atomics;
  bool data_direct;
  int forced_class;  // As DOCA-OFED does, the driver gives every verbs queue pair on RoCE this traffic class.

  // Faults, each of the requests that this process posts.
  int damage;              // gpu, devx or all
  int refuse_keys;         // local or remote
  int late_us;             // The result of a READ or an atomic lands this long after its completion.
  int delay_us;            // A request waits this long, and so does all that is queued behind it.
  int delay_every;         // Of this many requests of a queue pair in a row, one is delayed.
  bool refuse_devx_paths;  // The firmware connects a DEVX queue pair to no other host.
  bool drop_full_packets;
  bool drop_all_packets;
};

extern struct options options;

struct options options_read(void);

// The path of a file in CONNECTX_DIR. It lasts until the thread's next call.
__attribute__((format(printf, 1, 2))) const char *shared_path(const char *format, ...);

// Ends the process, because the stand-in cannot work.
__attribute__((noreturn, format(printf, 1, 2))) void fatal(const char *format, ...);
