/* The trigger: a named pipe that takes one command a line, and the thread that carries them out. */
#ifndef TRIGGER_H
#define TRIGGER_H

#include <stdbool.h>

bool trigger_start(void);

/* Finishes the commands that are waiting, runs CLR_PROFILER_AT_EXIT, and removes the pipe. */
void trigger_stop(void);

#endif
