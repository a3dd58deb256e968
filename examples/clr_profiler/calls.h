/* Call tracing: the runtime's hooks and exception callbacks feed the flight recorder. */
#ifndef CALLS_H
#define CALLS_H

#include "clr.h"
#include <stdbool.h>

/* Reads the settings, makes the recorder, and adds the events that it needs to `mask`: none if tracing is off. */
bool calls_configure(uint32_t *mask);

/* After the event mask is set. */
HRESULT calls_install_hooks(void);

HRESULT calls_unwind_enter(Interface *self, FunctionID function);
HRESULT calls_unwind_leave(Interface *self);
HRESULT calls_catcher_enter(Interface *self);
void calls_thread_renamed(ThreadID thread);

/* The command `calls [last=SECONDS] [min-us=MICROSECONDS]`. */
void calls_dump(char *arguments, const char *stem);

#endif
