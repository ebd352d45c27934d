#include "uar.h"

#include <endian.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "report.h"

// A register has two halves, which a program uses in turn. A doorbell is the first eight bytes of either.
enum { MAX_PAGES = 1024, FIRST_DOORBELL = 0x800, DOORBELL_STRIDE = BLUEFLAME_REGISTER_BYTES / 2 };

// They are never unmapped, so that any thread can poll them without the lock.
static _Alignas(UAR_BYTES) uint8_t pages[MAX_PAGES][UAR_BYTES];
static uint32_t handles[MAX_PAGES];
static _Atomic int pages_used;

int uar_take_page(uint32_t handle) {
  for (int page = 0; page < MAX_PAGES; page++) {
    if (handles[page]) continue;
    handles[page] = handle;
    memset(pages[page], 0, UAR_BYTES);
    if (page == pages_used) account.most_uars = ++pages_used;
    return page;
  }
  return -1;
}

void uar_free_page(int page) { handles[page] = 0; }

void *uar_address(int page) { return pages[page]; }

bool uar_contains(const void *address) { return (uintptr_t)address - (uintptr_t)pages < sizeof pages; }

static _Atomic uint64_t *doorbell(int page, int offset) { return (_Atomic uint64_t *)(pages[page] + offset); }

bool uar_is_any_rung(void) {
  for (int page = 0; page < pages_used; page++) {
    for (int offset = FIRST_DOORBELL; offset < UAR_BYTES; offset += DOORBELL_STRIDE) {
      if (*doorbell(page, offset)) return true;
    }
  }
  return false;
}

void uar_collect_doorbells(void (*rung)(uint32_t uar, uint32_t qpn)) {
  for (int page = 0; page < pages_used; page++) {
    for (int offset = FIRST_DOORBELL; offset < UAR_BYTES; offset += DOORBELL_STRIDE) {
      if (!*doorbell(page, offset)) continue;
      // It is the start of a control segment, whose second word has the queue pair above its lowest byte.
      const uint32_t second_word = (uint32_t)be64toh(atomic_exchange(doorbell(page, offset), 0));
      rung(handles[page], second_word >> 8);
    }
  }
}
