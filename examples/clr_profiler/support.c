#include "support.h"
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void say(const char *format, ...) {
  char line[PATH_MAX + 256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  fprintf(stderr, "clr_profiler: %s\n", line);
}

bool succeeded(pprof_deck_status status, pprof_deck_error **error) {
  if (status == PPROF_DECK_OK) return true;
  say("%s", pprof_deck_error_message(*error));
  pprof_deck_error_free(*error);
  *error = NULL;
  return false;
}

const char *setting(const char *name, const char *fallback) {
  const char *value = getenv(name);
  return value && *value ? value : fallback;
}

bool parse_amount(const char *name, const char *text, uint64_t unit, uint64_t *amount) {
  char *end;
  double value = strtod(text, &end) * (double)unit;
  if (end == text || *end || !(value >= 0 && value < 0x1p63)) {
    say("%s: \"%s\" is not a number from 0 up", name, text);
    return false;
  }
  *amount = (uint64_t)(value + 0.5);
  return true;
}

bool parse_switch(const char *name, bool *on) {
  const char *value = setting(name, "off");
  *on = strcmp(value, "on") == 0;
  if (*on || strcmp(value, "off") == 0) return true;
  say("%s: \"%s\" is neither on nor off", name, value);
  return false;
}

bool has_no_arguments(const char *command, const char *arguments) {
  if (!arguments || !arguments[strspn(arguments, " \t")]) return true;
  say("%s takes no arguments, but got \"%s\"", command, arguments);
  return false;
}

bool write_profile(pprof_deck_raw_profile *raw, const char *stem, const char *suffix) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s%s", stem, suffix);
  pprof_deck_error *error = NULL;
  pprof_deck_profile *profile = NULL;
  bool written = succeeded(pprof_deck_raw_profile_resolve(raw, NULL, &profile, &error), &error) &&
                 succeeded(pprof_deck_profile_write_file(profile, NULL, pprof_deck_cstr(path), &error), &error);
  if (written) say("wrote %s", path);
  pprof_deck_profile_free(profile);
  pprof_deck_raw_profile_free(raw);
  return written;
}
