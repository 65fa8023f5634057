/* Guard pages for opgauge_hostile.h. Everything here is internal.
 *
 * When a kernel touches a guard, a signal handler notes the address and opens that piece of it. So
 * the call ends, the harness reports the fault, and the program goes on to the next method.
 * A system with no mmap or no sigaction has only the canaries.
 */
#ifndef OPGAUGE_GUARDS_H
#define OPGAUGE_GUARDS_H

#include "opgauge_hostile.h"

#if (defined(__unix__) || defined(__APPLE__)) && !defined(__EMSCRIPTEN__)
#include <signal.h>
#include <sys/mman.h>

#if defined(SA_SIGINFO) && defined(SA_ONSTACK) && (defined(MAP_ANON) || defined(MAP_ANONYMOUS))
#define OG__HAS_GUARDS 1
typedef struct sigaction og__action;
typedef siginfo_t og__signal_info;
#define og__sigaction sigaction
#define OG__HANDLER sa_sigaction
#define OG__ADDRESS si_addr
#define OG__SIGNAL_FLAGS (SA_SIGINFO | SA_ONSTACK)
#ifdef MAP_ANON
#define OG__ANONYMOUS MAP_ANON
#else
#define OG__ANONYMOUS MAP_ANONYMOUS
#endif

#elif defined(__linux__) && defined(__GNUC__) && !defined(__ANDROID__) && \
    (defined(__x86_64__) || defined(__i386__) || defined(__aarch64__) || defined(__arm__) || \
     defined(__riscv))
/* -std=c99 hides these, and it is too late to ask for them once the program has included any
 * system header. They are the same in glibc and musl on these processors. */
#define OG__HAS_GUARDS 1
typedef struct { int si_signo, error, si_code; void *address; } og__signal_info;
typedef struct {
  void (*handler)(int, og__signal_info *, void *);
  unsigned char mask[128];
  int sa_flags;
  void (*restorer)(void);
} og__action;
extern int og__sigaction(int, const og__action *, og__action *) __asm__("sigaction");
#define OG__HANDLER handler
#define OG__ADDRESS address
#define OG__SIGNAL_FLAGS 0x08000004
#define OG__ANONYMOUS 0x20
#endif
#endif

#ifdef OG__HAS_GUARDS
#ifdef __cplusplus
extern "C" {
#endif

/* A granule is a whole number of pages everywhere. A guard is wide, for a stray row of a matrix. */
enum { OG__GUARD = 16 * OG__GRANULE };

typedef struct {
  og__harness *harness;
  og__action before[2]; /* for SIGSEGV and SIGBUS: a sanitizer's handlers, or none */
} og__watch;

static inline og__watch *og__the_watch(void) {
  static og__watch watch;
  return &watch;
}

/* Leaves `start` NULL if there is no memory. */
static inline void og__map(og__buffer *b, size_t size) {
  size = og__round_up(size, OG__GRANULE);
  size_t whole = size + 2 * OG__GUARD + OG__GRANULE;
  void *mapped = mmap(NULL, whole, PROT_NONE, MAP_PRIVATE | OG__ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return;
  uint8_t *start = og__granule_of((uint8_t *)mapped + OG__GRANULE) + OG__GUARD;
  if (mprotect(start, size, PROT_READ | PROT_WRITE)) return;
  b->block = mapped, b->start = start, b->end = start + size;
}

static inline void og__unmap(og__buffer *b) {
  munmap(b->block, (size_t)(b->end - b->start) + 2 * OG__GUARD + OG__GRANULE);
}

static inline void og__stop_watching(void) {
  og__sigaction(SIGSEGV, &og__the_watch()->before[0], NULL);
  og__sigaction(SIGBUS, &og__the_watch()->before[1], NULL);
}

static inline void og__on_signal(int number, og__signal_info *info, void *context) {
  og__harness *h = og__the_watch()->harness;
  uint8_t *address = (uint8_t *)info->OG__ADDRESS;
  int was_sent = info->si_code <= 0 || info->si_code > 0xffff; /* as by raise() */
  (void)context;
  for (og__buffer *b = h->buffers; b && !was_sent; b = b->next) {
    uintptr_t offset = (uintptr_t)address - (uintptr_t)(b->start - OG__GUARD);
    if (offset >= (size_t)(b->end - b->start) + 2 * OG__GUARD) continue;
    uint8_t *granule = og__granule_of(address);
    if (b->touched && og__granule_of(b->touched) == granule) return; /* in another thread */
    if (b->touched || mprotect(granule, OG__GRANULE, PROT_READ | PROT_WRITE)) break;
    memset(granule, og__canary(b), OG__GRANULE);
    b->touched = address;
    return;
  }
  /* It runs on and on, or it is another crash. Say what is known, and let that take its course. */
  og__stop_watching();
  og_status fault = h->buffers != h->constants && h->loaded ? og__inspect(h, 0) : og_done();
  if (fault.verdict)
    h->runner->send(h->runner, h->loaded->status_file, fault.verdict, fault.reason,
                    strlen(fault.reason));
  if (was_sent) raise(number);
}

static inline void og__watch_guards(og__harness *h) {
  og__action action;
  memset(&action, 0, sizeof action);
  action.OG__HANDLER = og__on_signal, action.sa_flags = OG__SIGNAL_FLAGS;
  og__the_watch()->harness = h;
  og__sigaction(SIGSEGV, &action, &og__the_watch()->before[0]);
  og__sigaction(SIGBUS, &action, &og__the_watch()->before[1]);
}

#ifdef __cplusplus
}
#endif
#endif
#endif
