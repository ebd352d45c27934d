#include "options.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_TEXT = 1024 };

struct options options;

void fatal(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("connectx: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  abort();
}

const char *shared_path(const char *format, ...) {
  static __thread char path[PATH_MAX];
  const char *directory = getenv("CONNECTX_DIR");
  if (!directory) fatal("set CONNECTX_DIR to a directory; the processes that share it reach each other");
  char name[NAME_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(name, sizeof name, format, arguments);
  va_end(arguments);
  snprintf(path, sizeof path, "%s/%s", directory, name);
  return path;
}

static bool set_flag(struct options *chosen, const char *word) {
  const struct {
    const char *word;
    bool *flag;
  } flags[] = {
      {"roce", &chosen->roce},
      {"no_blueflame", &chosen->no_blueflame},
      {"no_devx", &chosen->no_devx},
      {"big_endian_atomics", &chosen->big_endian_atomics},
      {"data_direct", &chosen->data_direct},
      {"refuse_devx_paths", &chosen->refuse_devx_paths},
      {"drop_full_packets", &chosen->drop_full_packets},
      {"drop_all_packets", &chosen->drop_all_packets},
  };
  for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
    if (strcmp(word, flags[i].word) != 0) continue;
    *flags[i].flag = true;
    return true;
  }
  return false;
}

static bool set_choice(struct options *chosen, const char *word) {
  const struct {
    const char *word;
    int *option;
    int value;
  } choices[] = {
      {"poll=thread", &chosen->poll, POLL_THREAD},
      {"poll=spin", &chosen->poll, POLL_SPIN},
      {"poll=clock", &chosen->poll, POLL_CLOCK},
      {"damage=gpu", &chosen->damage, DAMAGE_GPU},
      {"damage=devx", &chosen->damage, DAMAGE_DEVX},
      {"damage=all", &chosen->damage, DAMAGE_ALL},
      {"refuse_keys=local", &chosen->refuse_keys, REFUSE_LOCAL},
      {"refuse_keys=remote", &chosen->refuse_keys, REFUSE_REMOTE},
  };
  for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
    if (strcmp(word, choices[i].word) != 0) continue;
    *choices[i].option = choices[i].value;
    return true;
  }
  return false;
}

static bool set_number(struct options *chosen, const char *word) {
  return sscanf(word, "host=%d", &chosen->host) == 1 || sscanf(word, "late_us=%d", &chosen->late_us) == 1 ||
         sscanf(word, "delay_us=%d", &chosen->delay_us) == 1 ||
         sscanf(word, "forced_class=%d", &chosen->forced_class) == 1 ||
         sscanf(word, "delay_every=%d", &chosen->delay_every) == 1;
}

static void set_all(struct options *chosen, char *text) {
  char *rest = NULL;
  for (const char *word = strtok_r(text, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest)) {
    if (!set_flag(chosen, word) && !set_choice(chosen, word) && !set_number(chosen, word)) {
      fatal("there is no option \"%s\"; options.h lists them", word);
    }
  }
}

struct options options_read(void) {
  struct options chosen = {.host = 1, .delay_every = 1};
  char text[LONGEST_TEXT];
  const char *variable = getenv("CONNECTX_OPTIONS");
  snprintf(text, sizeof text, "%s", variable ? variable : "");
  set_all(&chosen, text);

  FILE *file = fopen(shared_path("options-%d", chosen.host), "re");
  if (file) {
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    set_all(&chosen, text);
  }
  return chosen;
}
