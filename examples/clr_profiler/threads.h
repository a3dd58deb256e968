/* The command `threads`: the stack of every managed thread, and who waits for whom. */
#ifndef THREADS_H
#define THREADS_H

void threads_dump(char *arguments, const char *stem);

#endif
