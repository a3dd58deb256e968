// The part of Microsoft's C runtime that is linked statically, cut down to what a Rust program needs.

#define IN(name) __attribute__((section(name), used))
typedef void (*Callback)(void);

int _fltused;
// Rust's panics refer to the vtable of C++'s `type_info`, but never call it.
const void *type_info_vtable[1] __asm__("??_7type_info@@6B@") = {0};

// The linker sorts sections by the text after the `$`, so each pair brackets what Rust puts between them.
IN(".tls") char _tls_start = 0;
IN(".tls$ZZZ") char _tls_end = 0;
IN(".CRT$XLA") const Callback thread_callbacks = 0;
IN(".CRT$XLZ") const Callback thread_callbacks_end = 0;
IN(".CRT$XCA") const Callback constructors = 0;
IN(".CRT$XCZ") const Callback constructors_end = 0;

unsigned _tls_index;
IN(".rdata$T") const struct {
  const void *start, *end, *index, *callbacks;
  unsigned zero_fill, flags;
} _tls_used = {&_tls_start, &_tls_end, &_tls_index, &thread_callbacks + 1, 0, 0};

void run_constructors(void) {
  // Volatile: to the compiler, the two brackets are unrelated objects.
  for (const Callback *volatile next = &constructors; next < &constructors_end; next++) {
    if (*next) (*next)();
  }
}
