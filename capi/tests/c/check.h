/* Assertions for the C test programs. */
#include <pprof_deck.h>
#include <stdio.h>
#include <stdlib.h>

/* Pass `&error` to a call, and a failed check shows its message. */
static pprof_deck_error *error;

#define CHECK(condition)                                                                                  \
  do {                                                                                                    \
    if (!(condition)) {                                                                                   \
      fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, #condition, pprof_deck_error_message(error)); \
      exit(1);                                                                                            \
    }                                                                                                     \
  } while (0)

#define OK(call) CHECK((call) == PPROF_DECK_OK)
#define S(text) pprof_deck_cstr(text)
