#include "trigger.h"
#include "calls.h"
#include "heap.h"
#include "support.h"
#include "threads.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A command gets the rest of its line, and the path of its files without their endings. It runs on a native thread. */
static const struct {
  const char *name;
  void (*run)(char *arguments, const char *stem);
} COMMANDS[] = {
    {"calls", calls_dump},
    {"heap", heap_dump},
    {"threads", threads_dump},
};

/* The line that ends the thread. No shell user types it. */
static const char STOP[] = "\x04";

/* FOLDER/clr-PID, with room left in a path for what follows it. */
static char prefix[PATH_MAX - 128];
static char pipe_path[PATH_MAX];
static FILE *commands;
static pthread_t listener;

static void run(char *line) {
  static unsigned dumps;
  char *arguments = NULL;
  const char *name = strtok_r(line, " \t", &arguments);
  if (!name) return;
  for (size_t i = 0; i < sizeof COMMANDS / sizeof *COMMANDS; i++) {
    if (strcmp(name, COMMANDS[i].name) != 0) continue;
    char stem[PATH_MAX - 64];
    snprintf(stem, sizeof stem, "%s-%u", prefix, ++dumps);
    COMMANDS[i].run(arguments, stem);
    return;
  }
  say("\"%s\" is not a command", name);
}

static void *listen_for_commands(void *) {
  char line[1024];
  while (fgets(line, sizeof line, commands)) {
    line[strcspn(line, "\r\n")] = 0;
    if (strcmp(line, STOP) == 0) break;
    run(line);
  }
  snprintf(line, sizeof line, "%s", setting("CLR_PROFILER_AT_EXIT", ""));
  run(line);
  return NULL;
}

static bool fail(const char *path) {
  say("%s: %s", path, strerror(errno));
  return false;
}

bool trigger_start(void) {
  /* An absolute path, since the program may change its folder. */
  const char *folder = setting("CLR_PROFILER_DIR", ".");
  char absolute[PATH_MAX];
  if (!realpath(folder, absolute)) return fail(folder);
  if (snprintf(prefix, sizeof prefix, "%s/clr-%d", absolute, (int)getpid()) >= (int)sizeof prefix) {
    errno = ENAMETOOLONG;
    return fail(folder);
  }
  snprintf(pipe_path, sizeof pipe_path, "%s.trigger", prefix);

  /* A killed process with this pid may have left its pipe. In a container, the pid is the same every time. */
  struct stat old;
  if (lstat(pipe_path, &old) == 0 && S_ISFIFO(old.st_mode)) unlink(pipe_path);
  if (mkfifo(pipe_path, 0600) != 0) return fail(pipe_path);
  /* For writing too, so that the pipe does not end when a writer closes it. */
  int descriptor = open(pipe_path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  commands = descriptor < 0 ? NULL : fdopen(descriptor, "r");
  if (commands) {
    /* The program's signals are for its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&listener, NULL, listen_for_commands, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (errno == 0) return true;
  }
  fail(pipe_path);
  unlink(pipe_path);
  return false;
}

void trigger_stop(void) {
  unlink(pipe_path);
  if (dprintf(fileno(commands), "\n%s\n", STOP) > 0) pthread_join(listener, NULL);
}
