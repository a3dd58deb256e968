/* Messages and settings. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <pprof_deck.h>
#include <stdbool.h>

/* Writes a line to standard error. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Whether a call of the library succeeded. If not, it shows and frees `*error`. */
bool succeeded(pprof_deck_status status, pprof_deck_error **error);

/* The environment variable `name`, or `fallback` if it is unset or empty. */
const char *setting(const char *name, const char *fallback);

/* Reads a decimal number from 0 up, times `unit`. If `text` is none, it says so, with `name`. */
bool parse_amount(const char *name, const char *text, uint64_t unit, uint64_t *amount);

/* Reads a setting that is `on` or, by default, `off`. If it is neither, it says so. */
bool parse_switch(const char *name, bool *on);

/* Whether the rest of a command's line is blank. If not, it says so. */
bool has_no_arguments(const char *command, const char *arguments);

/* Resolves `raw`, writes it to `stem` and `suffix`, and frees it. */
bool write_profile(pprof_deck_raw_profile *raw, const char *stem, const char *suffix);

#endif
