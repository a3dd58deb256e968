/* The names of functions, types and threads, in UTF-8. */
#ifndef NAMES_H
#define NAMES_H

#include "clr.h"
#include <stddef.h>

/* Text with a NUL at its end. A zeroed one is empty, and what does not fit is cut off. */
typedef struct {
  size_t length;
  char text[2048];
} Name;

void append_text(Name *name, const char *text);

/* Up to `count` units, or up to a NUL. */
void append_utf16(Name *name, const WCHAR *units, size_t count);

/* `Namespace.Outer+Inner`, as reflection has it. */
void append_type_name(Name *name, Interface *metadata, mdToken type);

/* `Namespace.Type.Method`. Overloads, and the instances of a generic method, have one name. */
void append_function_name(Name *name, FunctionID function);

/* What the program has set as Thread.Name, if anything. */
void append_thread_name(Name *name, ThreadID thread);

void set_thread_name(ThreadID thread, const WCHAR *text, size_t length);
void forget_thread(ThreadID thread);

#endif
