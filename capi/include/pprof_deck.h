/*
 * pprof-deck: turns raw program-counter stacks into pprof profiles. MIT OR Apache-2.0. See docs/c-api.md.
 *
 * - A call that can fail returns a status. Its last argument, `error`, may be NULL. If it is not, `*error` becomes
 *   NULL on success, and otherwise an error that you free.
 * - `*out` becomes a new object that you free, or NULL on failure. Freeing NULL does nothing. No call takes over an
 *   object, and objects may be freed in any order, once no call is using them.
 * - Inputs are a pointer and a length, borrowed for the call. The pointer may be NULL if the length is 0.
 * - A struct that starts with `size` can grow. Zero it, then set `size` to its sizeof, in each element of an array
 *   too. Zero means the default, and so does NULL for `options`. All other structs are final: they never change.
 * - Only the calls that say so are safe in a signal handler. A callback must return: no longjmp, no exception.
 */

#ifndef PPROF_DECK_H
#define PPROF_DECK_H

/* Made by capi/header.sh from capi/src. Do not edit. */

#include <stddef.h>
#include <stdint.h>

/**
 * In `pprof_deck_budget.flags`: the defaults are what Pyroscope takes whole, as pprof and as OTLP, and names and
 * labels that it would refuse are rewritten.
 */
#define PPROF_DECK_BUDGET_PYROSCOPE 1

/**
 * In `pprof_deck_budget.flags`: the limit on bytes is for pprof only. For Pyroscope, that leaves room for more stacks.
 */
#define PPROF_DECK_BUDGET_FOR_PPROF 2

/**
 * In `pprof_deck_budget.flags`: the limit on bytes is for OTLP only.
 */
#define PPROF_DECK_BUDGET_FOR_OTLP 4

/**
 * In a sample's `flags`: the stack went on beyond its last entry. It gets the root `[truncated]`.
 */
#define PPROF_DECK_SAMPLE_TRUNCATED 1

/**
 * For `pprof_deck_profile_report`: list every module, not only the five with the most unnamed addresses.
 */
#define PPROF_DECK_REPORT_ALL_MODULES 1

/**
 * In `pprof_deck_label.flags`: the value is `number`, and `text` is its unit.
 */
#define PPROF_DECK_LABEL_NUMBER 1

/**
 * In `pprof_deck_write_options.flags`: plain protobuf, without gzip.
 */
#define PPROF_DECK_WRITE_PLAIN 1

/**
 * In `pprof_deck_write_options.flags`: OTLP, in the schema of opentelemetry-proto 1.10 and 1.11, in place of
 * profile.proto. The bytes are the body of an export request.
 */
#define PPROF_DECK_WRITE_OTLP_1_10 2

/**
 * In `pprof_deck_mapping.flags`: this is the program itself, which a profile lists first.
 */
#define PPROF_DECK_MAPPING_MAIN 1

/**
 * In `pprof_deck_mapping.flags`: `file` is set.
 */
#define PPROF_DECK_MAPPING_HAS_FILE 2

/**
 * In `pprof_deck_frame.flags`: the call was inlined into its caller.
 */
#define PPROF_DECK_FRAME_INLINED 1

/**
 * In `pprof_deck_frame.flags`: the compiler made the function up. Logical stacks leave such callers out.
 */
#define PPROF_DECK_FRAME_WRAPPER 2

/**
 * In `pprof_deck_frame.flags`: the linker folded several functions into this code.
 */
#define PPROF_DECK_FRAME_FOLDED 4

/**
 * In `pprof_deck_system_options.flags`: events come in the order of time, so there is no window and none is copied.
 */
#define PPROF_DECK_SYSTEM_IN_ORDER 1

/**
 * In `pprof_deck_system_options.flags`: keep the time of each sample.
 */
#define PPROF_DECK_SYSTEM_TIMELINE 2

/**
 * In `pprof_deck_system_options.flags`: keep the samples of thread 0 in the profile.
 */
#define PPROF_DECK_SYSTEM_KEEP_IDLE 4

/**
 * In a thread sample's `flags`: the stack went on beyond its last entry.
 */
#define PPROF_DECK_THREAD_SAMPLE_TRUNCATED 1

/**
 * In a thread sample's `flags`: its stack comes later, as `PPROF_DECK_EVENT_STACK_*`, and it has none of its own.
 */
#define PPROF_DECK_THREAD_SAMPLE_STACK_FOLLOWS 2

/**
 * In a thread sample's `flags`: the thread was interrupted by a deferred procedure call. It is not idle.
 */
#define PPROF_DECK_THREAD_SAMPLE_IN_DPC 4

/**
 * In a thread sample's `flags`: the thread was interrupted by an interrupt's handler. It is not idle.
 */
#define PPROF_DECK_THREAD_SAMPLE_IN_ISR 8

/**
 * In the `flags` of `pprof_deck_system_take`: the trace has ended. Samples that still wait come out marked, and the
 * profiler can then only be freed.
 */
#define PPROF_DECK_TAKE_FINISH 1

/**
 * In `pprof_deck_thread.flags`: `waits_for` is known.
 */
#define PPROF_DECK_THREAD_WAITS_FOR 1

/**
 * In `pprof_deck_wait_chain.flags`: the blockers wait for each other.
 */
#define PPROF_DECK_WAIT_DEADLOCK 1

/**
 * The first part of this header's version.
 */
#define PPROF_DECK_VERSION_MAJOR 0

/**
 * The second part.
 */
#define PPROF_DECK_VERSION_MINOR 1

/**
 * The third part.
 */
#define PPROF_DECK_VERSION_PATCH 0

/**
 * The three as one number: 1.2.3 is 1002003.
 */
#define PPROF_DECK_VERSION (((PPROF_DECK_VERSION_MAJOR * 1000000) + (PPROF_DECK_VERSION_MINOR * 1000)) + PPROF_DECK_VERSION_PATCH)

/**
 * Bytes that the library made. They never change, so any threads may read them at once.
 */
typedef struct pprof_deck_buffer pprof_deck_buffer;

/**
 * Counts samples. It is for one call at a time, on any thread, and not for signal handlers.
 */
typedef struct pprof_deck_builder pprof_deck_builder;

/**
 * What went wrong, and where. It never changes, so any threads may read it at once.
 */
typedef struct pprof_deck_error pprof_deck_error;

/**
 * Sums up allocations by stack and labels, as `alloc_objects`, `alloc_space`, `inuse_objects` and `inuse_space`. Any
 * threads may use it at once, but not in a signal handler.
 *
 * Report a block after it is allocated and before it is freed. A hook may report any allocation, even one that this
 * library makes, and needs no guard flag for that. It needs one if it allocates itself, as some unwinders do. Passing a
 * stack counts as that if it has over 8 segments or 32 named frames, or a name that is not UTF-8.
 */
typedef struct pprof_deck_heap_tracker pprof_deck_heap_tracker;

/**
 * The labels that a sample is to have. It starts with those that it has, and lives until the callback returns.
 */
typedef struct pprof_deck_label_edit pprof_deck_label_edit;

/**
 * A set of labels, to make once and use for many samples. It never changes, so any threads may use it at once.
 */
typedef struct pprof_deck_labels pprof_deck_labels;

/**
 * Takes a locator's answer. It is for that thread, until the callback returns.
 */
typedef struct pprof_deck_located pprof_deck_located;

/**
 * A sum of profiles, as `pprof_deck_profile_merge` makes it, whose memory follows the result and not the inputs. It
 * is for one call at a time, on any thread.
 */
typedef struct pprof_deck_merger pprof_deck_merger;

/**
 * Turns a walk of a garbage-collected heap into a profile whose stacks are the shortest paths from a root to each
 * type. Objects and roots can come in any order. It is for one call at a time, on any thread.
 */
typedef struct pprof_deck_object_graph pprof_deck_object_graph;

/**
 * A finished profile. It never changes, so any threads may use it at once.
 */
typedef struct pprof_deck_profile pprof_deck_profile;

/**
 * Takes samples from signal handlers, until they are drained into a builder. Any threads may use it at once. Stop
 * the signals, and wait for running handlers, before you free it.
 */
typedef struct pprof_deck_queue pprof_deck_queue;

/**
 * The samples of one interval, as addresses. It is for one call at a time, on any thread.
 */
typedef struct pprof_deck_raw_profile pprof_deck_raw_profile;

/**
 * A buffer of call events that overwrites itself. Any threads may use it at once.
 */
typedef struct pprof_deck_recorder pprof_deck_recorder;

/**
 * Takes a callback's frames. It is for that thread, until the callback returns.
 */
typedef struct pprof_deck_sink pprof_deck_sink;

/**
 * The executable mappings of one process, or of the kernel, over time. Any threads may use it at once.
 */
typedef struct pprof_deck_space pprof_deck_space;

/**
 * Names addresses. Keep it: the native one caches across profiles. Any threads may use it at once, if its callbacks
 * allow that.
 */
typedef struct pprof_deck_symbolizer pprof_deck_symbolizer;

/**
 * Gives each sample of a whole machine to the process, thread and files that it was taken in. It is for one call at
 * a time, on any thread. See docs/system.md.
 */
typedef struct pprof_deck_system pprof_deck_system;

/**
 * The threads of a process at one moment. It is for one call at a time, on any thread. Adding allocates, so do not
 * add while a thread is stopped where it may hold the allocator's lock.
 */
typedef struct pprof_deck_thread_dump pprof_deck_thread_dump;

/**
 * Records the calls of one thread. It is for one call at a time; to save a lock, that is not checked.
 */
typedef struct pprof_deck_thread_recorder pprof_deck_thread_recorder;

/**
 * What a recorder held at one moment. It never changes, so any threads may use it at once.
 */
typedef struct pprof_deck_trace pprof_deck_trace;

/**
 * Walks stacks by the call-frame rules of their binaries. Keep it: it compiles each file's rules once, for all
 * processes. Any threads may use it at once.
 */
typedef struct pprof_deck_unwinder pprof_deck_unwinder;

/**
 * Text: any bytes, with no need for a NUL. What is not UTF-8 is escaped. Final.
 */
typedef struct pprof_deck_str {
  /**
   * The first byte.
   */
  const char *ptr;
  /**
   * The number of bytes.
   */
  size_t len;
} pprof_deck_str;

/**
 * `PPROF_DECK_OK`, or why a call failed. Later versions may add reasons.
 */
typedef int32_t pprof_deck_status;

/**
 * Limits on a profile's size. The default is none.
 */
typedef struct pprof_deck_budget {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The number of samples.
   */
  size_t max_samples;
  /**
   * The size before compression.
   */
  size_t max_bytes;
  /**
   * The number of locations in a stack.
   */
  uint32_t max_depth;
  /**
   * `PPROF_DECK_BUDGET_*`.
   */
  uint32_t flags;
} pprof_deck_budget;

/**
 * What a value measures, such as `cpu` in `nanoseconds`. Final.
 */
typedef struct pprof_deck_value_type {
  /**
   * The type.
   */
  struct pprof_deck_str name;
  /**
   * The unit.
   */
  struct pprof_deck_str unit;
} pprof_deck_value_type;

/**
 * The settings of a builder.
 */
typedef struct pprof_deck_builder_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * What each value of a sample is. The default is `samples/count` and `cpu/nanoseconds`.
   */
  const struct pprof_deck_value_type *sample_types;
  /**
   * Their number.
   */
  size_t sample_types_len;
  /**
   * The sample type that viewers show first. The default is the last.
   */
  struct pprof_deck_str default_sample_type;
  /**
   * What the period measures. The default is the last sample type.
   */
  struct pprof_deck_value_type period_type;
  /**
   * A sample is taken every so many of `period_type`. The default is 1.
   */
  int64_t period;
  /**
   * A deeper stack keeps the entries nearest its leaf, under `[truncated]`. The default is 1,048,576.
   */
  size_t max_depth;
  /**
   * In bytes. When it is full, times go first, then links and labels, and then new stacks add up under
   * `[over budget]`. The default is 16 GiB.
   */
  size_t max_memory;
} pprof_deck_builder_options;

/**
 * One source-level call. Empty text and 0 mean "unknown".
 */
typedef struct pprof_deck_frame {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The function's name, demangled.
   */
  struct pprof_deck_str name;
  /**
   * Its name as the linker knows it.
   */
  struct pprof_deck_str system_name;
  /**
   * The source file.
   */
  struct pprof_deck_str file;
  /**
   * The line being run; in a caller, the line of the call.
   */
  uint32_t line;
  /**
   * The column in that line, from 1.
   */
  uint32_t column;
  /**
   * The line where the function is declared.
   */
  uint32_t start_line;
  /**
   * `PPROF_DECK_FRAME_*`.
   */
  uint32_t flags;
  /**
   * From a symbolizer: the run-time address where the machine function that holds this frame starts.
   */
  uint64_t entry;
} pprof_deck_frame;

/**
 * A moment in the life of an address space, for a sample that is added later than it was taken. 0 means "now".
 */
typedef uint64_t pprof_deck_epoch;

/**
 * What the addresses of a stack are: one of `PPROF_DECK_STACK_*`. They are always leaf first.
 */
typedef uint32_t pprof_deck_stack_kind;

/**
 * A run of a stack's entries, leaf first: either addresses in `space`, or `frames`. A stack is an array of
 * segments, the leaf's first.
 */
typedef struct pprof_deck_segment {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * Where the addresses are.
   */
  const struct pprof_deck_space *space;
  /**
   * The addresses.
   */
  const uint64_t *pcs;
  /**
   * Their number.
   */
  size_t pcs_len;
  /**
   * Frames that come with their names.
   */
  const struct pprof_deck_frame *frames;
  /**
   * Their number.
   */
  size_t frames_len;
  /**
   * When the addresses were taken; 0 for now.
   */
  pprof_deck_epoch epoch;
  /**
   * What the addresses are. Those that called an interpreter's frames are `PPROF_DECK_STACK_RETURN_ADDRESSES`.
   */
  pprof_deck_stack_kind kind;
  /**
   * None are defined; 0.
   */
  uint32_t flags;
} pprof_deck_segment;

/**
 * The span of a distributed trace, by W3C Trace Context's two ids. Their bytes are in the order in which they are
 * written in hex. All zeros means "outside any span". Final.
 */
typedef struct pprof_deck_trace_link {
  /**
   * The id of the trace.
   */
  uint8_t trace_id[16];
  /**
   * The id of the span.
   */
  uint8_t span_id[8];
} pprof_deck_trace_link;

/**
 * A stack, its values and its labels.
 */
typedef struct pprof_deck_sample {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The stack, the leaf's segment first.
   */
  const struct pprof_deck_segment *segments;
  /**
   * Their number.
   */
  size_t segments_len;
  /**
   * One value for each sample type.
   */
  const int64_t *values;
  /**
   * Their number.
   */
  size_t values_len;
  /**
   * The labels, or NULL.
   */
  const struct pprof_deck_labels *labels;
  /**
   * If not 0, this has no stack, and stands for so many samples that you lost, whose values add up to `values`.
   */
  uint32_t lost;
  /**
   * `PPROF_DECK_SAMPLE_*`.
   */
  uint32_t flags;
  /**
   * When the sample was taken, in nanoseconds since 1970; 0 if unknown. Samples add up as they do without it.
   */
  uint64_t time_nanos;
  /**
   * The span of a distributed trace that it was taken in; all zeros outside any.
   */
  struct pprof_deck_trace_link link;
} pprof_deck_sample;

/**
 * Something that a profile's diagnostics count: one of `PPROF_DECK_COUNTER_*`.
 */
typedef uint32_t pprof_deck_counter;

/**
 * A file, or anonymous code, at a range of run-time addresses.
 */
typedef struct pprof_deck_mapping {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The file; empty for a JIT's code.
   */
  struct pprof_deck_str path;
  /**
   * The build id in hex, or empty. A file with another id is never used for names.
   */
  struct pprof_deck_str build_id;
  /**
   * The open file: a descriptor, or on Windows a HANDLE. It is duplicated, and read only by position.
   */
  ptrdiff_t file;
  /**
   * The first address.
   */
  uint64_t start;
  /**
   * The address after the last.
   */
  uint64_t end;
  /**
   * The offset in the file of `start`; 0 for PE and Mach-O.
   */
  uint64_t file_offset;
  /**
   * The process, for symbolizers that find a JIT's map by it; or 0.
   */
  uint32_t pid;
  /**
   * `PPROF_DECK_MAPPING_*`.
   */
  uint32_t flags;
} pprof_deck_mapping;

/**
 * A machine frame of a sample. Final.
 */
typedef struct pprof_deck_location {
  /**
   * The run-time address, inside its instruction; 0 for frames that came with their names.
   */
  uint64_t address;
  /**
   * The range, offset, path and build id of the mapping that holds the address; or NULL.
   */
  const struct pprof_deck_mapping *mapping;
  /**
   * Its frames, innermost first. They are pointers, since a frame can grow.
   */
  const struct pprof_deck_frame *const *frames;
  /**
   * Their number; 0 if the address has no name.
   */
  size_t frames_len;
} pprof_deck_location;

/**
 * A key and its value. Final.
 */
typedef struct pprof_deck_label {
  /**
   * The key.
   */
  struct pprof_deck_str key;
  /**
   * The text; for a number its unit, where empty means `count`, or `bytes` if the key implies that.
   */
  struct pprof_deck_str text;
  /**
   * The number.
   */
  int64_t number;
  /**
   * `PPROF_DECK_LABEL_*`.
   */
  uint32_t flags;
} pprof_deck_label;

/**
 * The part of a sample that was taken at one time, in one span. Final.
 */
typedef struct pprof_deck_occurrence {
  /**
   * Nanoseconds since 1970; 0 if unknown.
   */
  uint64_t time_nanos;
  /**
   * All zeros outside any span.
   */
  struct pprof_deck_trace_link link;
  /**
   * As many as the sample has.
   */
  const int64_t *values;
} pprof_deck_occurrence;

/**
 * A sample of a profile. It and its arrays live until the callback returns; its texts, which have no NUL at their
 * end, as long as the profile.
 */
typedef struct pprof_deck_sample_view {
  /**
   * The sizeof this struct in the library.
   */
  size_t size;
  /**
   * One for each sample type.
   */
  const int64_t *values;
  /**
   * Their number.
   */
  size_t values_len;
  /**
   * The stack, leaf first.
   */
  const struct pprof_deck_location *locations;
  /**
   * Their number.
   */
  size_t locations_len;
  /**
   * In another producer's profile, a key may come more than once.
   */
  const struct pprof_deck_label *labels;
  /**
   * Their number.
   */
  size_t labels_len;
  /**
   * Earliest first. Their values add up to the sample's.
   */
  const struct pprof_deck_occurrence *occurrences;
  /**
   * Their number, which is at least 1.
   */
  size_t occurrences_len;
} pprof_deck_sample_view;

/**
 * Gets a sample, on the thread of the call, and answers yes (any number but 0) or no.
 */
typedef int32_t (*pprof_deck_sample_fn)(void *context, const struct pprof_deck_sample_view *sample);

/**
 * Gets a frame, on the thread of the call, and answers yes (any number but 0) or no. Its texts have no NUL.
 */
typedef int32_t (*pprof_deck_keep_frame_fn)(void *context, const struct pprof_deck_frame *frame);

/**
 * Gets one distinct set of labels, on the thread of the call, and changes it through `edit`. The texts have no NUL.
 * Anything but `PPROF_DECK_OK` makes the call fail.
 */
typedef pprof_deck_status (*pprof_deck_labels_fn)(void *context,
                                                  const struct pprof_deck_label *labels,
                                                  size_t labels_len,
                                                  struct pprof_deck_label_edit *edit);

/**
 * What a text is: one of `PPROF_DECK_TEXT_*`. Later versions may add kinds.
 */
typedef uint32_t pprof_deck_text_kind;

/**
 * Gets one distinct text, without a NUL, on the thread of the call. To replace it, point `*text` at a part of it, or
 * at memory that outlives the callback; it is copied before the next. Anything but `PPROF_DECK_OK` makes the call
 * fail.
 */
typedef pprof_deck_status (*pprof_deck_rewrite_fn)(void *context, pprof_deck_text_kind kind, struct pprof_deck_str *text);

/**
 * Decides which allocations to record. Give each thread its own, zeroed but for `interval` and `seed`; it needs no
 * other setup, and no freeing. Final.
 */
typedef struct pprof_deck_heap_sampler {
  /**
   * The mean number of bytes between picks; 512 KiB is usual. With 0, every block is picked.
   */
  uint64_t interval;
  /**
   * If not 0, it makes the picks repeatable. Threads that allocate alike need different seeds.
   */
  uint64_t seed;
  /**
   * The library's.
   */
  uint64_t state[6];
} pprof_deck_heap_sampler;

/**
 * The settings of a tracker.
 */
typedef struct pprof_deck_heap_tracker_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * For the stacks, in bytes. When it is full, new ones add up under `[over budget]`. The default is 256 MiB.
   */
  size_t max_memory;
  /**
   * The interval of the samplers. The default is that every block is reported.
   */
  uint64_t interval;
} pprof_deck_heap_tracker_options;

/**
 * The allocator's own `realloc`. It takes no context, so that `realloc` itself, or what `dlsym` found, can be passed.
 */
typedef void *(*pprof_deck_realloc_fn)(void *block, size_t size);

/**
 * The settings of an object graph.
 */
typedef struct pprof_deck_object_graph_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * Beyond so many paths, those that lead to the fewest bytes become their root, `[...]` and their type. The
   * default is 65,536.
   */
  size_t max_paths;
} pprof_deck_object_graph_options;

/**
 * What holds a root: one of `PPROF_DECK_ROOT_*`. Leave weak references out.
 */
typedef uint32_t pprof_deck_root_kind;

/**
 * How a profile is written. The default is gzipped profile.proto, which is what pprof and its backends expect.
 */
typedef struct pprof_deck_write_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * How many threads the write may use, the caller's included. The default is 1.
   */
  size_t threads;
  /**
   * From 1 (fastest) to 9 (smallest).
   */
  uint32_t gzip_level;
  /**
   * `PPROF_DECK_WRITE_*`.
   */
  uint32_t flags;
} pprof_deck_write_options;

/**
 * Takes the next bytes of a profile, all of them, on the thread that asked for the write. Anything but
 * `PPROF_DECK_OK` ends the write with `PPROF_DECK_IO`.
 */
typedef pprof_deck_status (*pprof_deck_write_fn)(void *context, const uint8_t *bytes, size_t bytes_len);

/**
 * The settings of a queue.
 */
typedef struct pprof_deck_queue_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The number of each sample's values, up to 32: one for each of the builder's sample types. The default is 2.
   */
  size_t values_len;
  /**
   * The key and unit of each numeric label that a sample may bring, such as `tid`.
   */
  const struct pprof_deck_value_type *numbers;
  /**
   * Their number, up to 16.
   */
  size_t numbers_len;
  /**
   * The room for samples, from 4 KiB to 1 GiB. The default is 4 MiB.
   */
  size_t max_memory;
} pprof_deck_queue_options;

/**
 * Stands for a set of labels that is registered with a queue. 0 means no labels.
 */
typedef uint64_t pprof_deck_labels_id;

/**
 * A sample for a queue.
 */
typedef struct pprof_deck_queued_sample {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The addresses, leaf first.
   */
  const uint64_t *pcs;
  /**
   * Their number.
   */
  size_t pcs_len;
  /**
   * One value for each sample type.
   */
  const int64_t *values;
  /**
   * Their number.
   */
  size_t values_len;
  /**
   * The numeric labels that the queue's options name, or the first few of them.
   */
  const int64_t *numbers;
  /**
   * Their number.
   */
  size_t numbers_len;
  /**
   * A registered set of labels, or 0.
   */
  pprof_deck_labels_id labels;
  /**
   * When the addresses were taken; 0 for now.
   */
  pprof_deck_epoch epoch;
  /**
   * What the addresses are.
   */
  pprof_deck_stack_kind kind;
  /**
   * `PPROF_DECK_SAMPLE_*`.
   */
  uint32_t flags;
  /**
   * When the sample was taken, in nanoseconds since 1970; 0 if unknown. Samples add up as they do without it.
   */
  uint64_t time_nanos;
  /**
   * The span of a distributed trace that it was taken in; all zeros outside any.
   */
  struct pprof_deck_trace_link link;
} pprof_deck_queued_sample;

/**
 * The part that a file plays for a module. Later versions may add kinds.
 */
typedef uint32_t pprof_deck_file_kind;

/**
 * A file that a locator is asked for. A NUL follows each string. They come from a profile or a binary: check them
 * before you put them into a path or a URL.
 */
typedef struct pprof_deck_wanted_file {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The id that it must have; empty if that is not known.
   */
  struct pprof_deck_str build_id;
  /**
   * The last part of its path.
   */
  struct pprof_deck_str name;
  /**
   * The part that it plays.
   */
  pprof_deck_file_kind kind;
  /**
   * A PE binary's time stamp, under which symbol stores file it.
   */
  uint32_t time_stamp;
  /**
   * Its `SizeOfImage`; 0 if the two are not known.
   */
  uint32_t image_size;
  /**
   * Always 0. A later field comes after it, and so makes `size` larger.
   */
  uint32_t reserved;
} pprof_deck_wanted_file;

/**
 * Looks for `wanted`, and if it has the file, passes its path to `pprof_deck_located_open`. The file is checked
 * against the id. Return `PPROF_DECK_OK` whether or not you have it; anything else goes into the diagnostics.
 *
 * It is asked again in each profile until it has the file. With `threads` above 1, it may run on any of those at
 * once. It must not use the symbolizer that asks, which would wait for itself.
 */
typedef pprof_deck_status (*pprof_deck_locate_fn)(void *context,
                                                  const struct pprof_deck_wanted_file *wanted,
                                                  struct pprof_deck_located *located);

/**
 * The settings of the native symbolizer.
 */
typedef struct pprof_deck_native_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * More folders to look in for binaries and debug files.
   */
  const struct pprof_deck_str *debug_dirs;
  /**
   * Their number.
   */
  size_t debug_dirs_len;
  /**
   * The folder that stands for the profiled machine's `/`.
   */
  struct pprof_deck_str sysroot;
  /**
   * How many threads a lookup may use, the caller's included. The default is 1.
   */
  size_t threads;
  /**
   * The bytes of answers that are kept between profiles. The default is 64 MiB.
   */
  size_t max_answer_memory;
  /**
   * The bytes of parsed debug data that are kept between profiles. The default is 256 MiB.
   */
  size_t max_debug_memory;
  /**
   * The files that stay open between profiles. The default is 64.
   */
  size_t max_open_files;
  /**
   * Is asked for each file that is in none of the places that we search. It may be NULL.
   */
  pprof_deck_locate_fn locate;
  /**
   * For `locate`. It must stay valid for as long as anything that was made with these options.
   */
  void *locate_context;
} pprof_deck_native_options;

/**
 * Pushes the frames of each address that it knows into `sink`, innermost first.
 *
 * It is called for each module of a profile, on the thread that resolves. `addresses` are run-time addresses, sorted
 * and distinct, and already inside their instruction. A NUL follows each string of `module`. Anything but
 * `PPROF_DECK_OK` goes into the diagnostics, and the frames pushed before it stay.
 */
typedef pprof_deck_status (*pprof_deck_symbolize_fn)(void *context,
                                                     const struct pprof_deck_mapping *module,
                                                     const uint64_t *addresses,
                                                     size_t addresses_len,
                                                     struct pprof_deck_sink *sink);

/**
 * Frees a callback's context.
 */
typedef void (*pprof_deck_release_fn)(void *context);

/**
 * Takes one frame. It and its strings live until the callback returns; no NUL follows them.
 */
typedef void (*pprof_deck_visit_fn)(void *context, const struct pprof_deck_frame *frame);

/**
 * The settings of a system-wide profiler. docs/system.md and docs/limits.md have their defaults.
 */
typedef struct pprof_deck_system_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The sample types, the period and the limits of the profiles. The first type must be `samples/count`.
   */
  const struct pprof_deck_builder_options *builder;
  /**
   * The unwinder for stack copies. The profiler shares its rules.
   */
  const struct pprof_deck_unwinder *unwinder;
  /**
   * The labels that samples get, from `pid`, `tid`, `process`, `thread` and `interrupt`; NULL for all five.
   */
  const struct pprof_deck_str *labels;
  /**
   * Their number.
   */
  size_t labels_len;
  /**
   * The processes to put into profiles; NULL for all.
   */
  const uint32_t *pids;
  /**
   * Their number.
   */
  size_t pids_len;
  /**
   * The processes that never run in user mode: 0 and 4 on Windows.
   */
  const uint32_t *kernel_pids;
  /**
   * Their number.
   */
  size_t kernel_pids_len;
  /**
   * The bytes of all events and samples that wait.
   */
  size_t max_waiting_memory;
  /**
   * The bytes of what is known of processes, threads and images.
   */
  size_t max_tracking_memory;
  /**
   * `PPROF_DECK_SYSTEM_*`.
   */
  uint32_t flags;
  /**
   * Must be 0.
   */
  uint32_t reserved;
  /**
   * How much older than the newest one an event may be.
   */
  uint64_t window_nanos;
  /**
   * How long a sample waits for its stack or its owner.
   */
  uint64_t max_stack_delay_nanos;
  /**
   * The lowest kernel address.
   */
  uint64_t kernel_start;
} pprof_deck_system_options;

/**
 * A processor.
 */
typedef uint64_t pprof_deck_arch;

/**
 * A thread's user-mode registers at the moment of a sample.
 */
typedef struct pprof_deck_registers {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * Whose registers they are. There is no default.
   */
  pprof_deck_arch arch;
  /**
   * The address of the next instruction.
   */
  uint64_t pc;
  /**
   * The stack pointer.
   */
  uint64_t sp;
  /**
   * `rbp` or `x29`.
   */
  uint64_t fp;
  /**
   * `x30`, on AArch64.
   */
  uint64_t lr;
  /**
   * The other general registers, if you have them, by DWARF number from 0 on. The fields above win over these.
   */
  const uint64_t *general;
  /**
   * Their number.
   */
  size_t general_len;
} pprof_deck_registers;

/**
 * A sample of a thread. Its stack is the kernel part, the user part and the frames, each leaf first.
 */
typedef struct pprof_deck_thread_sample {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * One value for each sample type. The first is the number of samples.
   */
  const int64_t *values;
  /**
   * Their number.
   */
  size_t values_len;
  /**
   * The kernel part. Its first address is exact.
   */
  const uint64_t *kernel;
  /**
   * Their number.
   */
  size_t kernel_len;
  /**
   * The user part. Its first address is exact.
   */
  const uint64_t *user;
  /**
   * Their number.
   */
  size_t user_len;
  /**
   * If not NULL, the user part is unwound from these and `stack`.
   */
  const struct pprof_deck_registers *registers;
  /**
   * The bytes from the stack pointer up.
   */
  const uint8_t *stack;
  /**
   * Their number.
   */
  size_t stack_len;
  /**
   * An interpreter's frames, which are the callers of the addresses.
   */
  const struct pprof_deck_frame *frames;
  /**
   * Their number.
   */
  size_t frames_len;
  /**
   * Labels of your own, or NULL.
   */
  const struct pprof_deck_labels *labels;
  /**
   * The span of a distributed trace that it was taken in.
   */
  struct pprof_deck_trace_link link;
  /**
   * The process; `UINT32_MAX` if unknown.
   */
  uint32_t pid;
  /**
   * The thread.
   */
  uint32_t tid;
  /**
   * The processor. It tells apart the samples of thread 0 whose stacks follow.
   */
  uint32_t cpu;
  /**
   * `PPROF_DECK_THREAD_SAMPLE_*`.
   */
  uint32_t flags;
  /**
   * The sampled address. It is used where the stack has no addresses, or follows.
   */
  uint64_t ip;
} pprof_deck_thread_sample;

/**
 * What happened: one of `PPROF_DECK_EVENT_*`. Each names the fields that it uses.
 *
 * A start begins a new process or thread, and ends any other that had its id. A rundown tells of one that is there
 * already, so it also holds for earlier samples.
 */
typedef uint32_t pprof_deck_event_kind;

/**
 * Something that happened on the machine.
 */
typedef struct pprof_deck_system_event {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * A process's or a thread's name.
   */
  struct pprof_deck_str name;
  /**
   * An image.
   */
  const struct pprof_deck_mapping *mapping;
  /**
   * The images of a live process, or of the kernel.
   */
  const struct pprof_deck_space *space;
  /**
   * Addresses, leaf first.
   */
  const uint64_t *pcs;
  /**
   * Their number.
   */
  size_t pcs_len;
  /**
   * One value for each sample type. The first is the number of samples.
   */
  const int64_t *values;
  /**
   * Their number.
   */
  size_t values_len;
  /**
   * What happened. There is no default.
   */
  pprof_deck_event_kind kind;
  /**
   * The process.
   */
  uint32_t pid;
  /**
   * The thread.
   */
  uint32_t tid;
  /**
   * The process that forks.
   */
  uint32_t parent_pid;
  /**
   * The thread that forks.
   */
  uint32_t parent_tid;
  /**
   * The processor.
   */
  uint32_t cpu;
  /**
   * The first address.
   */
  uint64_t start;
  /**
   * The address after the last.
   */
  uint64_t end;
  /**
   * The time of the sample that a stack is for.
   */
  uint64_t sample_time;
  /**
   * A stack's key.
   */
  uint64_t key;
  /**
   * A number of events.
   */
  uint64_t count;
} pprof_deck_system_event;

/**
 * The settings of a dump. This version has none, so NULL will do.
 */
typedef struct pprof_deck_thread_dump_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
} pprof_deck_thread_dump_options;

/**
 * A thread. All but its id may be unknown.
 */
typedef struct pprof_deck_thread {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * Its name.
   */
  struct pprof_deck_str name;
  /**
   * What it is doing, in the runtime's own words. In the profile, it is the label `state`.
   */
  struct pprof_deck_str state;
  /**
   * `PPROF_DECK_THREAD_*`.
   */
  uint32_t flags;
  /**
   * The OS's id, or the runtime's own.
   */
  uint64_t id;
  /**
   * How long its present wait has lasted.
   */
  uint64_t waited_nanos;
  /**
   * With `PPROF_DECK_THREAD_WAITS_FOR`: the owner of the lock that it waits for, or the thread that it joins.
   */
  uint64_t waits_for;
} pprof_deck_thread;

/**
 * The threads whose waits all end at one thread, or at one deadlock.
 */
typedef struct pprof_deck_wait_chain {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * `PPROF_DECK_WAIT_*`.
   */
  uint32_t flags;
  /**
   * The thread at the end; or in a deadlock the cycle, in which each waits for the next.
   */
  const uint64_t *blockers;
  /**
   * Their number.
   */
  size_t blockers_len;
  /**
   * The other threads that wait for the blockers, directly or not.
   */
  const uint64_t *waiters;
  /**
   * Their number.
   */
  size_t waiters_len;
} pprof_deck_wait_chain;

/**
 * Looks at a chain, which lives until it returns.
 */
typedef void (*pprof_deck_wait_chain_fn)(void *context, const struct pprof_deck_wait_chain *chain);

/**
 * The sizes that fix a recorder's memory.
 */
typedef struct pprof_deck_recorder_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * The buffer that all threads share. An event takes about 3 bytes. The default is 64 MiB.
   */
  size_t buffer_bytes;
  /**
   * How many threads can be recorded at the same time. The default is 4,096.
   */
  size_t max_threads;
  /**
   * How many calls can be open on all threads together, beyond 64 for each. The default is 1,048,576.
   */
  size_t max_open_calls;
  /**
   * If set, a function with no name is its address here, for a symbolizer to name.
   */
  const struct pprof_deck_space *space;
} pprof_deck_recorder_options;

/**
 * The start or the end of a call: one of `PPROF_DECK_CALL_*`.
 */
typedef uint32_t pprof_deck_call_event;

/**
 * The part of a trace to use, and how much of it. Times are nanoseconds on the events' clock.
 */
typedef struct pprof_deck_trace_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * In a profile: the frames of all stacks together. Past it, deep stacks lose their middle. The default is 2^26.
   */
  size_t profile_max_frames;
  /**
   * The start of a window.
   */
  uint64_t start_nanos;
  /**
   * The time after the window. The default is none.
   */
  uint64_t end_nanos;
  /**
   * Keeps only this much at the end of the window. The default is all.
   */
  uint64_t last_nanos;
  /**
   * In a timeline: leaves shorter calls out.
   */
  uint64_t timeline_min_duration_nanos;
} pprof_deck_trace_options;

/**
 * The settings of an unwinder.
 */
typedef struct pprof_deck_unwinder_options {
  /**
   * The sizeof this struct.
   */
  size_t size;
  /**
   * Where to look for files, as a native symbolizer would. Its threads and limits do not apply.
   */
  const struct pprof_deck_native_options *search;
  /**
   * The bytes of compiled rules that are kept. The default is 256 MiB.
   */
  size_t max_memory;
} pprof_deck_unwinder_options;

/**
 * How a walk ended. Unless it is whole, add the sample as truncated. Later versions may add reasons.
 */
typedef uint32_t pprof_deck_stack_end;

/**
 * Success.
 */
#define PPROF_DECK_OK 0

/**
 * Misuse: a NULL, a wrong size, an unknown flag, an object that another call is using.
 */
#define PPROF_DECK_INVALID_ARGUMENT 1

/**
 * A file or stream is damaged, or not in the format that it claims.
 */
#define PPROF_DECK_MALFORMED 2

/**
 * This version, build or platform cannot do it.
 */
#define PPROF_DECK_UNSUPPORTED 3

/**
 * Two things that must agree do not, such as the sample types of two profiles.
 */
#define PPROF_DECK_MISMATCH 4

/**
 * A limit is reached.
 */
#define PPROF_DECK_LIMIT_EXCEEDED 5

/**
 * A file or process does not exist.
 */
#define PPROF_DECK_NOT_FOUND 6

/**
 * Reading or writing failed.
 */
#define PPROF_DECK_IO 7

/**
 * A bug in the library. The objects of the call can still be freed.
 */
#define PPROF_DECK_INTERNAL 8

/**
 * Samples with no frames, under `[no stack]`.
 */
#define PPROF_DECK_COUNTER_EMPTY_STACK 0

/**
 * Samples whose stack was cut, under `[truncated]`.
 */
#define PPROF_DECK_COUNTER_TRUNCATED 1

/**
 * Samples that never reached the builder, under `[lost samples]`.
 */
#define PPROF_DECK_COUNTER_LOST 2

/**
 * Samples that found the builder's memory full, under `[over budget]`.
 */
#define PPROF_DECK_COUNTER_OVER_BUDGET 3

/**
 * Samples that an output budget moved into a caller, or took labels from.
 */
#define PPROF_DECK_COUNTER_FOLDED 4

/**
 * Additions that stopped at the limit of an `int64_t`.
 */
#define PPROF_DECK_COUNTER_SATURATED 5

/**
 * Samples whose epoch was no longer known.
 */
#define PPROF_DECK_COUNTER_EXPIRED_EPOCH 6

/**
 * Distinct addresses in no mapping.
 */
#define PPROF_DECK_COUNTER_UNMAPPED_ADDRESS 7

/**
 * Distinct addresses in a mapping that no symbolizer named.
 */
#define PPROF_DECK_COUNTER_UNRESOLVED_ADDRESS 8

/**
 * Traced calls that sent no end, and were closed with a call further out or with their thread.
 */
#define PPROF_DECK_COUNTER_MISSING_LEAVE 9

/**
 * Traced leaves, tail calls and unwinds that matched no open call.
 */
#define PPROF_DECK_COUNTER_STRAY_LEAVE 10

/**
 * Traced events with an earlier time than the one before them.
 */
#define PPROF_DECK_COUNTER_BACKWARD_TIME 11

/**
 * Traced calls that found no room on the stack, under `[too deep]`.
 */
#define PPROF_DECK_COUNTER_TOO_DEEP_CALL 12

/**
 * Traced calls whose start the buffer no longer holds.
 */
#define PPROF_DECK_COUNTER_OVERWRITTEN_CALL 13

/**
 * Calls of threads that found no room in the recorder.
 */
#define PPROF_DECK_COUNTER_UNRECORDED_CALL 14

/**
 * Queued samples whose set of labels was released, or is another queue's.
 */
#define PPROF_DECK_COUNTER_EXPIRED_LABELS 15

/**
 * Samples that a queue refused.
 */
#define PPROF_DECK_COUNTER_REFUSED_SAMPLE 16

/**
 * System-wide samples whose process is unknown.
 */
#define PPROF_DECK_COUNTER_UNKNOWN_OWNER 17

/**
 * System-wide samples whose stack never came.
 */
#define PPROF_DECK_COUNTER_MISSING_STACK 18

/**
 * System-wide samples that lack their user or their kernel stack.
 */
#define PPROF_DECK_COUNTER_PARTIAL_STACK 19

/**
 * System events that came later than the window allows.
 */
#define PPROF_DECK_COUNTER_LATE_EVENT 20

/**
 * System events of unknown kinds that the source lost.
 */
#define PPROF_DECK_COUNTER_LOST_EVENT 21

/**
 * Distinct addresses named from a file that nothing shows to be the one that ran.
 */
#define PPROF_DECK_COUNTER_UNVERIFIED_ADDRESS 22

/**
 * Samples with an address that one of two libraries held, between two refreshes.
 */
#define PPROF_DECK_COUNTER_AMBIGUOUS_SAMPLE 23

/**
 * Samples whose time found no room in memory.
 */
#define PPROF_DECK_COUNTER_DROPPED_TIME 24

/**
 * Samples whose labels or trace link found no room in memory.
 */
#define PPROF_DECK_COUNTER_DROPPED_LABELS 25

/**
 * Stacks whose unwinding ran past the end of the stack copy.
 */
#define PPROF_DECK_COUNTER_SHORT_STACK_COPY 26

/**
 * Stacks whose unwinding reached code without rules.
 */
#define PPROF_DECK_COUNTER_NO_UNWIND_RULES 27

/**
 * Stacks whose unwinding met damaged rules or stack memory.
 */
#define PPROF_DECK_COUNTER_BAD_FRAME 28

/**
 * The name of a function. A new one also replaces its system name.
 */
#define PPROF_DECK_TEXT_FUNCTION_NAME 0

/**
 * The path of a function's source file.
 */
#define PPROF_DECK_TEXT_SOURCE_FILE 1

/**
 * The path of a mapping's file.
 */
#define PPROF_DECK_TEXT_MAPPING_PATH 2

/**
 * The name of a sample type, or of the period's type.
 */
#define PPROF_DECK_TEXT_SAMPLE_TYPE 3

/**
 * The program or library itself.
 */
#define PPROF_DECK_FILE_BINARY 0

/**
 * The DWARF that was taken out of it: an ELF debug file, a dwz file, vmlinux, or the file in a dSYM.
 */
#define PPROF_DECK_FILE_DWARF 1

/**
 * A `.dwp` or `.dwo` file.
 */
#define PPROF_DECK_FILE_SPLIT_DWARF 2

/**
 * A PDB.
 */
#define PPROF_DECK_FILE_PDB 3

/**
 * Anything else that keeps an object alive.
 */
#define PPROF_DECK_ROOT_OTHER 0

/**
 * A static field or a global.
 */
#define PPROF_DECK_ROOT_STATIC 1

/**
 * A local variable or a register.
 */
#define PPROF_DECK_ROOT_STACK 2

/**
 * A strong or pinning handle.
 */
#define PPROF_DECK_ROOT_HANDLE 3

/**
 * The finalizer queue. It gets only the objects that no other kind of root reaches.
 */
#define PPROF_DECK_ROOT_FINALIZER 4

/**
 * The interrupted instruction, then return addresses: what a signal handler, perf or ETW gives.
 */
#define PPROF_DECK_STACK_EXACT_LEAF 0

/**
 * Only return addresses: what `backtrace()` gives in an allocator hook.
 */
#define PPROF_DECK_STACK_RETURN_ADDRESSES 1

/**
 * Addresses that are already inside their instruction.
 */
#define PPROF_DECK_STACK_ADJUSTED 2

/**
 * One return address for each source-level call, inlined or not: what Go's `runtime.Callers` gives.
 */
#define PPROF_DECK_STACK_LOGICAL 3

/**
 * Process `pid` starts with `name`, and with no images.
 */
#define PPROF_DECK_EVENT_PROCESS_START 1

/**
 * Process `pid` has `name` from now on. This is also its rundown.
 */
#define PPROF_DECK_EVENT_PROCESS_NAME 2

/**
 * Process `pid` ends, with its threads.
 */
#define PPROF_DECK_EVENT_PROCESS_END 3

/**
 * Thread `parent_tid` of `parent_pid` makes thread `tid` of `pid`. A new process gets its parent's name and images.
 */
#define PPROF_DECK_EVENT_FORK 4

/**
 * Process `pid` runs the program `name`. Its images go.
 */
#define PPROF_DECK_EVENT_EXEC 5

/**
 * Thread `tid` of `pid` starts.
 */
#define PPROF_DECK_EVENT_THREAD_START 6

/**
 * Thread `tid` of `pid` is running.
 */
#define PPROF_DECK_EVENT_THREAD_RUNDOWN 7

/**
 * Thread `tid` of `pid` has `name` from now on.
 */
#define PPROF_DECK_EVENT_THREAD_NAME 8

/**
 * Thread `tid` of `pid` ends.
 */
#define PPROF_DECK_EVENT_THREAD_END 9

/**
 * `mapping` is loaded in `pid`. It is the kernel's if it is at a kernel address, or `pid` is `UINT32_MAX`.
 */
#define PPROF_DECK_EVENT_IMAGE_LOAD 10

/**
 * `mapping` has been in `pid` for some time.
 */
#define PPROF_DECK_EVENT_IMAGE_RUNDOWN 11

/**
 * All that `space` has mapped now has been in `pid` for some time.
 */
#define PPROF_DECK_EVENT_SPACE_RUNDOWN 12

/**
 * What `pid` has from `start` up to `end` is unmapped.
 */
#define PPROF_DECK_EVENT_IMAGE_UNLOAD 13

/**
 * `pcs` are a part of the stack of the sample that thread `tid` of `pid` had on `cpu` at `sample_time`.
 */
#define PPROF_DECK_EVENT_STACK_PART 14

/**
 * The same, with a `key` in place of a kernel part's addresses.
 */
#define PPROF_DECK_EVENT_STACK_KERNEL_KEY 15

/**
 * The same, with a `key` in place of a user part's addresses.
 */
#define PPROF_DECK_EVENT_STACK_USER_KEY 16

/**
 * `key` has stood for `pcs` since it was last defined.
 */
#define PPROF_DECK_EVENT_KEY_DEFINITION 17

/**
 * Samples were lost, whose sums are `values`.
 */
#define PPROF_DECK_EVENT_LOST_SAMPLES 18

/**
 * `count` events of unknown kinds were lost.
 */
#define PPROF_DECK_EVENT_LOST_EVENTS 19

/**
 * The function was called.
 */
#define PPROF_DECK_CALL_ENTER 0

/**
 * The function returned.
 */
#define PPROF_DECK_CALL_LEAVE 1

/**
 * The function ended by jumping to another. It takes the place of its leave.
 */
#define PPROF_DECK_CALL_TAIL 2

/**
 * An exception removed the function's frame.
 */
#define PPROF_DECK_CALL_UNWIND 3

/**
 * x86-64.
 */
#define PPROF_DECK_ARCH_X86_64 1

/**
 * AArch64.
 */
#define PPROF_DECK_ARCH_AARCH64 2

/**
 * At the thread's outermost frame.
 */
#define PPROF_DECK_STACK_END_WHOLE 0

/**
 * The next frame is past the end of the copy.
 */
#define PPROF_DECK_STACK_END_SHORT_STACK_COPY 1

/**
 * In code that has no rules, and no frame pointer that could be checked.
 */
#define PPROF_DECK_STACK_END_NO_UNWIND_RULES 2

/**
 * The rules are damaged, or what the stack holds is no frame.
 */
#define PPROF_DECK_STACK_END_BAD_FRAME 3

/**
 * There was no room for another address.
 */
#define PPROF_DECK_STACK_END_TOO_DEEP 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Borrows a string that ends with a NUL. NULL is the empty string.
 */
struct pprof_deck_str pprof_deck_cstr(const char *text);

/**
 * The status that the failed call returned; `PPROF_DECK_OK` for NULL.
 */
pprof_deck_status pprof_deck_error_status(const struct pprof_deck_error *error);

/**
 * One line of UTF-8 with a NUL at its end, which lives as long as the error; "" for NULL.
 */
const char *pprof_deck_error_message(const struct pprof_deck_error *error);

/**
 * Frees an error.
 */
void pprof_deck_error_free(struct pprof_deck_error *error);

/**
 * Makes a copy that is within the budget, and has the same totals. The lightest stacks fold into their callers.
 */
pprof_deck_status pprof_deck_profile_fit(const struct pprof_deck_profile *profile,
                                         const struct pprof_deck_budget *budget,
                                         struct pprof_deck_profile **out,
                                         struct pprof_deck_error **error);

/**
 * Makes a builder.
 */
pprof_deck_status pprof_deck_builder_new(const struct pprof_deck_builder_options *options,
                                         struct pprof_deck_builder **out,
                                         struct pprof_deck_error **error);

/**
 * Frees a builder, with the samples that were not taken.
 */
void pprof_deck_builder_free(struct pprof_deck_builder *builder);

/**
 * Counts a sample. On failure, nothing is added.
 */
pprof_deck_status pprof_deck_builder_add(const struct pprof_deck_builder *builder,
                                         const struct pprof_deck_sample *sample,
                                         struct pprof_deck_error **error);

/**
 * Adds a comment to this profile and all later ones.
 */
pprof_deck_status pprof_deck_builder_add_comment(const struct pprof_deck_builder *builder,
                                                 struct pprof_deck_str comment,
                                                 struct pprof_deck_error **error);

/**
 * Gives the span of the next profile taken, in nanoseconds since 1970. Without it, the span is by the clock.
 */
pprof_deck_status pprof_deck_builder_set_time(const struct pprof_deck_builder *builder,
                                              uint64_t start_nanos,
                                              uint64_t duration_nanos,
                                              struct pprof_deck_error **error);

/**
 * Hands over the samples so far, without copying them. The builder goes on, empty, with the same settings.
 */
pprof_deck_status pprof_deck_builder_take(const struct pprof_deck_builder *builder,
                                          struct pprof_deck_raw_profile **out,
                                          struct pprof_deck_error **error);

/**
 * Sets `*count` to how often something happened.
 */
pprof_deck_status pprof_deck_profile_count(const struct pprof_deck_profile *profile,
                                           pprof_deck_counter counter,
                                           uint64_t *count,
                                           struct pprof_deck_error **error);

/**
 * Makes a short text on what stayed unresolved, cut or lost, and why. `flags` are `PPROF_DECK_REPORT_*`.
 */
pprof_deck_status pprof_deck_profile_report(const struct pprof_deck_profile *profile,
                                            uint32_t flags,
                                            struct pprof_deck_buffer **out,
                                            struct pprof_deck_error **error);

/**
 * Makes a copy with the samples to which `keep` answers yes.
 */
pprof_deck_status pprof_deck_profile_retain_samples(const struct pprof_deck_profile *profile,
                                                    pprof_deck_sample_fn keep,
                                                    void *context,
                                                    struct pprof_deck_profile **out,
                                                    struct pprof_deck_error **error);

/**
 * Makes a copy with the occurrences from `start_nanos` up to, but without, `end_nanos`, both since 1970. Those
 * that have no time are left out.
 */
pprof_deck_status pprof_deck_profile_retain_time(const struct pprof_deck_profile *profile,
                                                 uint64_t start_nanos,
                                                 uint64_t end_nanos,
                                                 struct pprof_deck_profile **out,
                                                 struct pprof_deck_error **error);

/**
 * Makes a copy with the frames to which `keep` answers yes. Addresses without a name stay, and a stack that loses
 * everything becomes `[no stack]`.
 */
pprof_deck_status pprof_deck_profile_retain_frames(const struct pprof_deck_profile *profile,
                                                   pprof_deck_keep_frame_fn keep,
                                                   void *context,
                                                   struct pprof_deck_profile **out,
                                                   struct pprof_deck_error **error);

/**
 * Makes a copy with only the sample types of these names. Each must be one of the profile's.
 */
pprof_deck_status pprof_deck_profile_retain_sample_types(const struct pprof_deck_profile *profile,
                                                         const struct pprof_deck_str *names,
                                                         size_t names_len,
                                                         struct pprof_deck_profile **out,
                                                         struct pprof_deck_error **error);

/**
 * Adds a label, or replaces the one with its key.
 */
pprof_deck_status pprof_deck_label_edit_set(struct pprof_deck_label_edit *edit,
                                            const struct pprof_deck_label *label,
                                            struct pprof_deck_error **error);

/**
 * Drops the label with this key, if there is one.
 */
pprof_deck_status pprof_deck_label_edit_remove(struct pprof_deck_label_edit *edit,
                                               struct pprof_deck_str key,
                                               struct pprof_deck_error **error);

/**
 * Makes a copy in which `change` has dropped, renamed or added labels. Times and links are not labels, and stay.
 */
pprof_deck_status pprof_deck_profile_map_labels(const struct pprof_deck_profile *profile,
                                                pprof_deck_labels_fn change,
                                                void *context,
                                                struct pprof_deck_profile **out,
                                                struct pprof_deck_error **error);

/**
 * Makes a copy in which the values of the labels with these keys are frames at the root, the first key's outermost.
 */
pprof_deck_status pprof_deck_profile_labels_to_frames(const struct pprof_deck_profile *profile,
                                                      const struct pprof_deck_str *keys,
                                                      size_t keys_len,
                                                      struct pprof_deck_profile **out,
                                                      struct pprof_deck_error **error);

/**
 * Makes a copy in which `change` has replaced names and paths.
 */
pprof_deck_status pprof_deck_profile_rewrite(const struct pprof_deck_profile *profile,
                                             pprof_deck_rewrite_fn change,
                                             void *context,
                                             struct pprof_deck_profile **out,
                                             struct pprof_deck_error **error);

/**
 * Makes a copy whose values are multiplied by `factors`: one for each sample type, or one for all.
 */
pprof_deck_status pprof_deck_profile_scale(const struct pprof_deck_profile *profile,
                                           const double *factors,
                                           size_t factors_len,
                                           struct pprof_deck_profile **out,
                                           struct pprof_deck_error **error);

/**
 * Makes a copy with another start, in nanoseconds since 1970, and duration. The times of samples stay.
 */
pprof_deck_status pprof_deck_profile_with_time(const struct pprof_deck_profile *profile,
                                               uint64_t start_nanos,
                                               uint64_t duration_nanos,
                                               struct pprof_deck_profile **out,
                                               struct pprof_deck_error **error);

/**
 * Makes a copy with other comments.
 */
pprof_deck_status pprof_deck_profile_with_comments(const struct pprof_deck_profile *profile,
                                                   const struct pprof_deck_str *comments,
                                                   size_t comments_len,
                                                   struct pprof_deck_profile **out,
                                                   struct pprof_deck_error **error);

/**
 * Makes a copy that tells viewers to count the functions that match `drop` and not `keep` towards their callers. Both
 * are regular expressions for a whole name; an empty one matches nothing.
 */
pprof_deck_status pprof_deck_profile_with_drop_frames(const struct pprof_deck_profile *profile,
                                                      struct pprof_deck_str drop,
                                                      struct pprof_deck_str keep,
                                                      struct pprof_deck_profile **out,
                                                      struct pprof_deck_error **error);

/**
 * Returns 1 if a block of `size` bytes is to be recorded, and otherwise, or for NULL, 0. It never allocates or locks.
 */
uint32_t pprof_deck_heap_sampler_sample(struct pprof_deck_heap_sampler *sampler, uint64_t size);

/**
 * Makes a tracker.
 */
pprof_deck_status pprof_deck_heap_tracker_new(const struct pprof_deck_heap_tracker_options *options,
                                              struct pprof_deck_heap_tracker **out,
                                              struct pprof_deck_error **error);

/**
 * Frees a tracker. Stop reporting to it first.
 */
void pprof_deck_heap_tracker_free(struct pprof_deck_heap_tracker *tracker);

/**
 * Records a block of `size` bytes. `stack` gives the stack and the labels; its values are not used.
 */
pprof_deck_status pprof_deck_heap_tracker_record_alloc(const struct pprof_deck_heap_tracker *tracker,
                                                       uint64_t address,
                                                       uint64_t size,
                                                       const struct pprof_deck_sample *stack,
                                                       struct pprof_deck_error **error);

/**
 * Records a block that the allocator has weighed already: it stands for so many `objects` and `bytes`, which are not
 * scaled again. What is negative or not a number counts as 0.
 */
pprof_deck_status pprof_deck_heap_tracker_record_weighted(const struct pprof_deck_heap_tracker *tracker,
                                                          uint64_t address,
                                                          double objects,
                                                          double bytes,
                                                          const struct pprof_deck_sample *stack,
                                                          struct pprof_deck_error **error);

/**
 * Takes away the block at `address`, if one is recorded. Call it for every free: it never allocates, and takes no
 * lock for nearly all blocks that were not sampled. With NULL for a tracker, it does nothing.
 */
void pprof_deck_heap_tracker_record_free(const struct pprof_deck_heap_tracker *tracker, uint64_t address);

/**
 * Returns `reallocate(block, size)`, and records the old block as freed, unless that is NULL and `size` is not 0.
 * Then sample and record the new block like any other. This is right even if another thread gets the old address
 * meanwhile. `tracker` may be NULL.
 */
void *pprof_deck_heap_tracker_realloc(const struct pprof_deck_heap_tracker *tracker,
                                      void *block,
                                      size_t size,
                                      pprof_deck_realloc_fn reallocate);

/**
 * Gives the span of the next profile, in nanoseconds since 1970. Without it, a snapshot is dated when it is made
 * and has no duration, and a take spans the time since the last one.
 */
pprof_deck_status pprof_deck_heap_tracker_set_time(const struct pprof_deck_heap_tracker *tracker,
                                                   uint64_t start_nanos,
                                                   uint64_t duration_nanos,
                                                   struct pprof_deck_error **error);

/**
 * What is in use now, and what has been allocated since the start, whatever was taken. Other threads go on meanwhile.
 */
pprof_deck_status pprof_deck_heap_tracker_snapshot(const struct pprof_deck_heap_tracker *tracker,
                                                   struct pprof_deck_raw_profile **out,
                                                   struct pprof_deck_error **error);

/**
 * What is in use now, and what has been allocated since the last take. It may forget stacks with no block in use.
 */
pprof_deck_status pprof_deck_heap_tracker_take(const struct pprof_deck_heap_tracker *tracker,
                                               struct pprof_deck_raw_profile **out,
                                               struct pprof_deck_error **error);

/**
 * Makes a set. Of two labels with one key, the later wins.
 */
pprof_deck_status pprof_deck_labels_new(const struct pprof_deck_label *labels,
                                        size_t labels_len,
                                        struct pprof_deck_labels **out,
                                        struct pprof_deck_error **error);

/**
 * Frees a set. The samples that have it keep it.
 */
void pprof_deck_labels_free(struct pprof_deck_labels *labels);

/**
 * Opens the file at `path` as a locator's answer. Except on Windows, you may delete it afterwards.
 */
pprof_deck_status pprof_deck_located_open(struct pprof_deck_located *located,
                                          struct pprof_deck_str path,
                                          struct pprof_deck_error **error);

/**
 * Makes a sum of no profiles.
 */
pprof_deck_status pprof_deck_merger_new(struct pprof_deck_merger **out, struct pprof_deck_error **error);

/**
 * Adds a profile. If its sample types differ from those of the earlier ones, the sum stays as it was.
 */
pprof_deck_status pprof_deck_merger_add(const struct pprof_deck_merger *merger,
                                        const struct pprof_deck_profile *profile,
                                        struct pprof_deck_error **error);

/**
 * Hands over the sum of one or more profiles. The merger goes on, empty.
 */
pprof_deck_status pprof_deck_merger_finish(const struct pprof_deck_merger *merger,
                                           struct pprof_deck_profile **out,
                                           struct pprof_deck_error **error);

/**
 * Frees a merger.
 */
void pprof_deck_merger_free(struct pprof_deck_merger *merger);

/**
 * Makes what happened between two snapshots of a cumulative profile. The sample types named in `columns` are `later`
 * minus `earlier`, and the others are `later`'s. It spans the time between the two.
 */
pprof_deck_status pprof_deck_profile_delta(const struct pprof_deck_profile *earlier,
                                           const struct pprof_deck_profile *later,
                                           const struct pprof_deck_str *columns,
                                           size_t columns_len,
                                           struct pprof_deck_profile **out,
                                           struct pprof_deck_error **error);

/**
 * Makes an empty graph.
 */
pprof_deck_status pprof_deck_object_graph_new(const struct pprof_deck_object_graph_options *options,
                                              struct pprof_deck_object_graph **out,
                                              struct pprof_deck_error **error);

/**
 * Frees a graph.
 */
void pprof_deck_object_graph_free(struct pprof_deck_object_graph *graph);

/**
 * Adds an object with its own size in bytes and the ids of the objects that it refers to. References to ids that are
 * never added are skipped. An id that comes again adds only its references. On failure, nothing is added.
 */
pprof_deck_status pprof_deck_object_graph_add_object(const struct pprof_deck_object_graph *graph,
                                                     uint64_t id,
                                                     struct pprof_deck_str type_name,
                                                     uint64_t size,
                                                     const uint64_t *references,
                                                     size_t references_len,
                                                     struct pprof_deck_error **error);

/**
 * Adds a reference that you learn of apart from its object: from the key of a weak table to its value, say.
 */
pprof_deck_status pprof_deck_object_graph_add_reference(const struct pprof_deck_object_graph *graph,
                                                        uint64_t from,
                                                        uint64_t to,
                                                        struct pprof_deck_error **error);

/**
 * Says that the object `id` is a root. A `name` that is not empty, such as a field's, is a frame under the kind's.
 */
pprof_deck_status pprof_deck_object_graph_add_root(const struct pprof_deck_object_graph *graph,
                                                   uint64_t id,
                                                   pprof_deck_root_kind kind,
                                                   struct pprof_deck_str name,
                                                   struct pprof_deck_error **error);

/**
 * Gives the time of the next profile, in nanoseconds since 1970. Without it, that is when it is taken.
 */
pprof_deck_status pprof_deck_object_graph_set_time(const struct pprof_deck_object_graph *graph,
                                                   uint64_t nanos,
                                                   struct pprof_deck_error **error);

/**
 * Finds the paths, and leaves the graph empty. The columns are `inuse_objects` and `inuse_space`. Resolving the
 * result needs no symbolizer.
 */
pprof_deck_status pprof_deck_object_graph_take(const struct pprof_deck_object_graph *graph,
                                               struct pprof_deck_raw_profile **out,
                                               struct pprof_deck_error **error);

/**
 * Reads OTLP in the schema of opentelemetry-proto 1.10 and 1.11, gzipped or not. All its profiles become one.
 */
pprof_deck_status pprof_deck_profile_read_otlp_1_10(const uint8_t *bytes,
                                                    size_t bytes_len,
                                                    struct pprof_deck_profile **out,
                                                    struct pprof_deck_error **error);

/**
 * The bytes, which live as long as the buffer. A NUL follows them, so text can be printed as it is. Empty for NULL.
 */
struct pprof_deck_str pprof_deck_buffer_bytes(const struct pprof_deck_buffer *buffer);

/**
 * Frees a buffer.
 */
void pprof_deck_buffer_free(struct pprof_deck_buffer *buffer);

/**
 * Writes a profile through a callback.
 */
pprof_deck_status pprof_deck_profile_write(const struct pprof_deck_profile *profile,
                                           const struct pprof_deck_write_options *options,
                                           pprof_deck_write_fn write,
                                           void *context,
                                           struct pprof_deck_error **error);

/**
 * Writes a profile into a new buffer.
 */
pprof_deck_status pprof_deck_profile_write_buffer(const struct pprof_deck_profile *profile,
                                                  const struct pprof_deck_write_options *options,
                                                  struct pprof_deck_buffer **out,
                                                  struct pprof_deck_error **error);

/**
 * Writes a profile to a file, which is replaced only by a complete one. A pipe, a device or a descriptor such as
 * `/dev/stdout` is added to; flush your own stream on it first. On Windows, `path` is UTF-8.
 */
pprof_deck_status pprof_deck_profile_write_file(const struct pprof_deck_profile *profile,
                                                const struct pprof_deck_write_options *options,
                                                struct pprof_deck_str path,
                                                struct pprof_deck_error **error);

/**
 * Moves in the samples of `other`, such as another thread's, and leaves it empty. If the sample types differ, both
 * stay as they were.
 */
pprof_deck_status pprof_deck_raw_profile_append(const struct pprof_deck_raw_profile *raw,
                                                const struct pprof_deck_raw_profile *other,
                                                struct pprof_deck_error **error);

/**
 * Names the addresses, and makes the profile. What has no name keeps its address. With NULL for a symbolizer, the
 * profile can be symbolized later. After success, `raw` can only be freed.
 */
pprof_deck_status pprof_deck_raw_profile_resolve(const struct pprof_deck_raw_profile *raw,
                                                 const struct pprof_deck_symbolizer *symbolizer,
                                                 struct pprof_deck_profile **out,
                                                 struct pprof_deck_error **error);

/**
 * Frees a raw profile.
 */
void pprof_deck_raw_profile_free(struct pprof_deck_raw_profile *raw);

/**
 * Reads profile.proto, gzipped or not.
 */
pprof_deck_status pprof_deck_profile_read(const uint8_t *bytes,
                                          size_t bytes_len,
                                          struct pprof_deck_profile **out,
                                          struct pprof_deck_error **error);

/**
 * Makes a copy in which the mappings that were not symbolized yet are.
 */
pprof_deck_status pprof_deck_profile_symbolize(const struct pprof_deck_profile *profile,
                                               const struct pprof_deck_symbolizer *symbolizer,
                                               struct pprof_deck_profile **out,
                                               struct pprof_deck_error **error);

/**
 * Like `pprof_deck_profile_symbolize`, and also looks again at the mappings that were named from a symbol table alone.
 * Where debug info has turned up since, its frames replace those names.
 */
pprof_deck_status pprof_deck_profile_resymbolize(const struct pprof_deck_profile *profile,
                                                 const struct pprof_deck_symbolizer *symbolizer,
                                                 struct pprof_deck_profile **out,
                                                 struct pprof_deck_error **error);

/**
 * Makes the sum of one or more profiles with the same sample types. One binary at different load addresses counts as
 * one. The sum has the earliest time and the summed duration.
 */
pprof_deck_status pprof_deck_profile_merge(const struct pprof_deck_profile *const *profiles,
                                           size_t profiles_len,
                                           struct pprof_deck_profile **out,
                                           struct pprof_deck_error **error);

/**
 * Makes `later` minus `base`, such as what a heap has grown by. Stacks that did not change are left out, and those
 * that shrank have negative values. The sample types must be the same. Its duration is the sum of the two;
 * `pprof_deck_profile_delta` gives the time between them.
 */
pprof_deck_status pprof_deck_profile_diff(const struct pprof_deck_profile *base,
                                          const struct pprof_deck_profile *later,
                                          struct pprof_deck_profile **out,
                                          struct pprof_deck_error **error);

/**
 * Frees a profile.
 */
void pprof_deck_profile_free(struct pprof_deck_profile *profile);

/**
 * Sets `*total` to the sum over all samples of the value at `index`.
 */
pprof_deck_status pprof_deck_profile_total(const struct pprof_deck_profile *profile,
                                           size_t index,
                                           int64_t *total,
                                           struct pprof_deck_error **error);

/**
 * Makes a queue for stacks in `space`. All its room is allocated now.
 */
pprof_deck_status pprof_deck_queue_new(const struct pprof_deck_space *space,
                                       const struct pprof_deck_queue_options *options,
                                       struct pprof_deck_queue **out,
                                       struct pprof_deck_error **error);

/**
 * Frees a queue, with the samples that were not drained.
 */
void pprof_deck_queue_free(struct pprof_deck_queue *queue);

/**
 * The most addresses that a stack keeps; 0 for NULL. A deeper one keeps those nearest its leaf, under `[truncated]`.
 */
size_t pprof_deck_queue_max_depth(const struct pprof_deck_queue *queue);

/**
 * Sets `*id` to a number that samples can carry for `labels`. The queue holds the set until the id is released.
 */
pprof_deck_status pprof_deck_queue_register_labels(const struct pprof_deck_queue *queue,
                                                   const struct pprof_deck_labels *labels,
                                                   pprof_deck_labels_id *id,
                                                   struct pprof_deck_error **error);

/**
 * Frees a registered set, by the end of the next drain. The samples that were pushed before this call keep their
 * labels. An id is never used again: later samples with it have only their numbers, and are counted.
 */
pprof_deck_status pprof_deck_queue_release_labels(const struct pprof_deck_queue *queue,
                                                  pprof_deck_labels_id id,
                                                  struct pprof_deck_error **error);

/**
 * Copies a sample in. Safe in a signal handler, and it leaves errno alone.
 *
 * `PPROF_DECK_LIMIT_EXCEEDED` means that there was no room, and the values go under `[lost samples]`. A sample that
 * fails in another way counts as `PPROF_DECK_COUNTER_REFUSED_SAMPLE`. There is no error object, which would allocate.
 */
pprof_deck_status pprof_deck_queue_push(const struct pprof_deck_queue *queue,
                                        const struct pprof_deck_queued_sample *sample);

/**
 * Stands for `count` samples that you lost, whose values add up to `values`. Safe in a signal handler.
 */
pprof_deck_status pprof_deck_queue_push_lost(const struct pprof_deck_queue *queue,
                                             uint64_t count,
                                             const int64_t *values,
                                             size_t values_len);

/**
 * Adds every sample whose push has returned, and the losses, to `builder`. `*kept` becomes the number of samples that
 * were not lost; `kept` may be NULL. On failure, the samples stay in the queue.
 */
pprof_deck_status pprof_deck_queue_drain(const struct pprof_deck_queue *queue,
                                         const struct pprof_deck_builder *builder,
                                         size_t *kept,
                                         struct pprof_deck_error **error);

/**
 * Calls `visit` with each sample, for as long as it answers yes.
 */
pprof_deck_status pprof_deck_profile_walk(const struct pprof_deck_profile *profile,
                                          pprof_deck_sample_fn visit,
                                          void *context,
                                          struct pprof_deck_error **error);

/**
 * Sets `*count` to the number of sample types, and fills `types` with as many of them as it has room for. Their
 * texts have no NUL at their end, and live as long as the profile.
 */
pprof_deck_status pprof_deck_profile_sample_types(const struct pprof_deck_profile *profile,
                                                  struct pprof_deck_value_type *types,
                                                  size_t types_len,
                                                  size_t *count,
                                                  struct pprof_deck_error **error);

/**
 * Sets when sampling began, in nanoseconds since 1970, and how long it went on. Each is 0 if unknown.
 */
pprof_deck_status pprof_deck_profile_time(const struct pprof_deck_profile *profile,
                                          uint64_t *start_nanos,
                                          uint64_t *duration_nanos,
                                          struct pprof_deck_error **error);

/**
 * Makes an address space with nothing mapped.
 */
pprof_deck_status pprof_deck_space_new(struct pprof_deck_space **out, struct pprof_deck_error **error);

/**
 * Makes the address space of the calling process, with build ids.
 */
pprof_deck_status pprof_deck_space_new_current_process(struct pprof_deck_space **out, struct pprof_deck_error **error);

/**
 * Makes the address space of another live process, on Linux. It holds up to `max_open_files` of the mapped files
 * open, so that they can be read when the process is gone.
 */
pprof_deck_status pprof_deck_space_new_for_process(uint32_t pid,
                                                   size_t max_open_files,
                                                   struct pprof_deck_space **out,
                                                   struct pprof_deck_error **error);

/**
 * Makes the address space of the running Linux kernel and its modules, for the kernel's segment of a stack. It fails
 * if the kernel hides its addresses from us.
 */
pprof_deck_status pprof_deck_space_new_kernel(struct pprof_deck_space **out, struct pprof_deck_error **error);

/**
 * Makes an address space from the text of a stored `/proc/PID/maps`.
 */
pprof_deck_status pprof_deck_space_new_from_proc_maps(struct pprof_deck_str text,
                                                      struct pprof_deck_space **out,
                                                      struct pprof_deck_error **error);

/**
 * Frees the handle. The mappings go when the last sample that needs them has gone.
 */
void pprof_deck_space_free(struct pprof_deck_space *space);

/**
 * Adds a mapping. It replaces what it covers, which starts a new epoch; the rest of an older mapping stays.
 */
pprof_deck_status pprof_deck_space_map(const struct pprof_deck_space *space,
                                       const struct pprof_deck_mapping *mapping,
                                       struct pprof_deck_error **error);

/**
 * Removes whatever is mapped from `start` up to `end`.
 */
pprof_deck_status pprof_deck_space_unmap(const struct pprof_deck_space *space,
                                         uint64_t start,
                                         uint64_t end,
                                         struct pprof_deck_error **error);

/**
 * Asks the OS what a live process has loaded and unloaded. Call it after `dlclose`; resolving finds new libraries by
 * itself. It fails if the process is gone, and the mappings then stay as they were.
 */
pprof_deck_status pprof_deck_space_refresh(const struct pprof_deck_space *space, struct pprof_deck_error **error);

/**
 * The token for now; 0 for NULL. Safe in a signal handler.
 */
pprof_deck_epoch pprof_deck_space_epoch(const struct pprof_deck_space *space);

/**
 * Makes the symbolizer that reads object files and their debug info.
 */
pprof_deck_status pprof_deck_symbolizer_new_native(const struct pprof_deck_native_options *options,
                                                   struct pprof_deck_symbolizer **out,
                                                   struct pprof_deck_error **error);

/**
 * Makes a symbolizer of your own. `release` may be NULL. It is called once, when this symbolizer and all chains that
 * have it are freed; not if this call fails.
 */
pprof_deck_status pprof_deck_symbolizer_new_callback(pprof_deck_symbolize_fn symbolize,
                                                     pprof_deck_release_fn release,
                                                     void *context,
                                                     struct pprof_deck_symbolizer **out,
                                                     struct pprof_deck_error **error);

/**
 * Makes a symbolizer that gives each address to the first of `links` that answers it. It shares their caches.
 */
pprof_deck_status pprof_deck_symbolizer_new_chain(const struct pprof_deck_symbolizer *const *links,
                                                  size_t links_len,
                                                  struct pprof_deck_symbolizer **out,
                                                  struct pprof_deck_error **error);

/**
 * Frees a symbolizer.
 */
void pprof_deck_symbolizer_free(struct pprof_deck_symbolizer *symbolizer);

/**
 * Adds the next frame, going outwards, of `addresses[index]`. The frame is copied.
 */
pprof_deck_status pprof_deck_sink_push(struct pprof_deck_sink *sink,
                                       size_t index,
                                       const struct pprof_deck_frame *frame,
                                       struct pprof_deck_error **error);

/**
 * Adds a line to this module's diagnostics: what was used, or where you looked and why nothing matched.
 */
pprof_deck_status pprof_deck_sink_note(struct pprof_deck_sink *sink,
                                       struct pprof_deck_str text,
                                       struct pprof_deck_error **error);

/**
 * Calls `visit` with each frame of the code that is at `address` now, innermost first. Subtract 1 from a return
 * address. `PPROF_DECK_NOT_FOUND` says that it is in no mapping or has no name, and the error says why.
 */
pprof_deck_status pprof_deck_space_frames_at(const struct pprof_deck_space *space,
                                             uint64_t address,
                                             const struct pprof_deck_symbolizer *symbolizer,
                                             pprof_deck_visit_fn visit,
                                             void *context,
                                             struct pprof_deck_error **error);

/**
 * Makes a system-wide profiler.
 */
pprof_deck_status pprof_deck_system_new(const struct pprof_deck_system_options *options,
                                        struct pprof_deck_system **out,
                                        struct pprof_deck_error **error);

/**
 * Frees a system-wide profiler, with the samples that were not taken.
 */
void pprof_deck_system_free(struct pprof_deck_system *system);

/**
 * Says that the events' clock read `event_time` at `wall_nanos` since 1970. Without it, the newest event is taken to
 * be of the moment when the first profile is taken.
 */
pprof_deck_status pprof_deck_system_set_clock(const struct pprof_deck_system *system,
                                              uint64_t event_time,
                                              uint64_t wall_nanos,
                                              struct pprof_deck_error **error);

/**
 * Takes a sample. `time` is in nanoseconds, on the one clock of all events. On failure, nothing is added.
 */
pprof_deck_status pprof_deck_system_add_sample(const struct pprof_deck_system *system,
                                               uint64_t time,
                                               const struct pprof_deck_thread_sample *sample,
                                               struct pprof_deck_error **error);

/**
 * Says that it is `time` now, although no event does. Call it before a take on a quiet machine.
 */
pprof_deck_status pprof_deck_system_advance(const struct pprof_deck_system *system,
                                            uint64_t time,
                                            struct pprof_deck_error **error);

/**
 * Hands over the samples that are complete. Those in the window, or that wait for a stack or a key, stay for a later
 * profile. If `summary` is not NULL, `*summary` becomes a table of the samples by process, as text that you free.
 */
pprof_deck_status pprof_deck_system_take(const struct pprof_deck_system *system,
                                         uint32_t flags,
                                         struct pprof_deck_raw_profile **out,
                                         struct pprof_deck_buffer **summary,
                                         struct pprof_deck_error **error);

/**
 * Takes an event. `time` is when it was logged, in nanoseconds on one clock. Events of one time keep their order.
 */
pprof_deck_status pprof_deck_system_add_event(const struct pprof_deck_system *system,
                                              uint64_t time,
                                              const struct pprof_deck_system_event *event,
                                              struct pprof_deck_error **error);

/**
 * Makes a dump with no threads.
 */
pprof_deck_status pprof_deck_thread_dump_new(const struct pprof_deck_thread_dump_options *options,
                                             struct pprof_deck_thread_dump **out,
                                             struct pprof_deck_error **error);

/**
 * Frees a dump.
 */
void pprof_deck_thread_dump_free(struct pprof_deck_thread_dump *dump);

/**
 * Adds a thread whose id is not there yet. `stack` gives its stack and labels; its values are not used.
 */
pprof_deck_status pprof_deck_thread_dump_add(const struct pprof_deck_thread_dump *dump,
                                             const struct pprof_deck_thread *thread,
                                             const struct pprof_deck_sample *stack,
                                             struct pprof_deck_error **error);

/**
 * Gives the time of the profile, in nanoseconds since 1970. Without it, that is when the first thread was added.
 */
pprof_deck_status pprof_deck_thread_dump_set_time(const struct pprof_deck_thread_dump *dump,
                                                  uint64_t nanos,
                                                  struct pprof_deck_error **error);

/**
 * A profile with the columns `threads` and `waited`, in which threads with one stack and state are one sample.
 */
pprof_deck_status pprof_deck_thread_dump_snapshot(const struct pprof_deck_thread_dump *dump,
                                                  struct pprof_deck_raw_profile **out,
                                                  struct pprof_deck_error **error);

/**
 * The stacks as text for people: a tree in which shared frames are written once. `symbolizer` may be NULL.
 */
pprof_deck_status pprof_deck_thread_dump_stack_tree(const struct pprof_deck_thread_dump *dump,
                                                    const struct pprof_deck_symbolizer *symbolizer,
                                                    struct pprof_deck_buffer **out,
                                                    struct pprof_deck_error **error);

/**
 * The wait chains as text for people.
 */
pprof_deck_status pprof_deck_thread_dump_wait_report(const struct pprof_deck_thread_dump *dump,
                                                     struct pprof_deck_buffer **out,
                                                     struct pprof_deck_error **error);

/**
 * Calls `visit` for each wait chain: deadlocks first, and then whoever blocks the most threads.
 */
pprof_deck_status pprof_deck_thread_dump_wait_chains(const struct pprof_deck_thread_dump *dump,
                                                     pprof_deck_wait_chain_fn visit,
                                                     void *context,
                                                     struct pprof_deck_error **error);

/**
 * Makes a recorder, with all the memory that recording will use.
 */
pprof_deck_status pprof_deck_recorder_new(const struct pprof_deck_recorder_options *options,
                                          struct pprof_deck_recorder **out,
                                          struct pprof_deck_error **error);

/**
 * Frees a recorder. Its memory goes with the last of its thread recorders.
 */
void pprof_deck_recorder_free(struct pprof_deck_recorder *recorder);

/**
 * Names a function, before or after its calls. A second name replaces the first for all calls.
 */
pprof_deck_status pprof_deck_recorder_name_function(const struct pprof_deck_recorder *recorder,
                                                    uint64_t function,
                                                    struct pprof_deck_str name,
                                                    struct pprof_deck_error **error);

/**
 * Renames the threads with this id that have not ended.
 */
pprof_deck_status pprof_deck_recorder_name_thread(const struct pprof_deck_recorder *recorder,
                                                  uint64_t id,
                                                  struct pprof_deck_str name,
                                                  struct pprof_deck_error **error);

/**
 * The clock that times events, in nanoseconds: `CLOCK_MONOTONIC` on Linux. 0 for NULL.
 */
uint64_t pprof_deck_recorder_now(const struct pprof_deck_recorder *recorder);

/**
 * The most memory that recording can touch, apart from names. 0 for NULL.
 */
size_t pprof_deck_recorder_memory_bytes(const struct pprof_deck_recorder *recorder);

/**
 * How many bytes of the buffer have been filled so far, overwritten ones included. 0 for NULL.
 */
uint64_t pprof_deck_recorder_recorded_bytes(const struct pprof_deck_recorder *recorder);

/**
 * Starts to record a thread. `id` and `name` become the labels `tid` and `thread`. While `max_threads` others are
 * recorded, the result only counts its calls, as `PPROF_DECK_COUNTER_UNRECORDED_CALL`.
 */
pprof_deck_status pprof_deck_thread_recorder_new(const struct pprof_deck_recorder *recorder,
                                                 uint64_t id,
                                                 struct pprof_deck_str name,
                                                 struct pprof_deck_thread_recorder **out,
                                                 struct pprof_deck_error **error);

/**
 * Ends a thread. Its place is free again, its events stay until they are overwritten, and its open calls end at the
 * time of its last event.
 */
void pprof_deck_thread_recorder_free(struct pprof_deck_thread_recorder *thread);

/**
 * Records an event at the time of now, with no lock or allocation. It fails only for NULL or an unknown `event`.
 *
 * An end closes the innermost open call of `function`, and the calls inside it. `token` tells recursive calls apart:
 * it is the same at a call's start and end, such as the stack pointer at its entry; or 0, which matches any.
 */
pprof_deck_status pprof_deck_thread_recorder_record(struct pprof_deck_thread_recorder *thread,
                                                    pprof_deck_call_event event,
                                                    uint64_t function,
                                                    uint64_t token);

/**
 * Like `pprof_deck_thread_recorder_record`, with a time in nanoseconds of your own.
 */
pprof_deck_status pprof_deck_thread_recorder_record_at(struct pprof_deck_thread_recorder *thread,
                                                       pprof_deck_call_event event,
                                                       uint64_t function,
                                                       uint64_t token,
                                                       uint64_t time_nanos);

/**
 * How many calls are open. 0 for NULL.
 */
uint64_t pprof_deck_thread_recorder_depth(const struct pprof_deck_thread_recorder *thread);

/**
 * Copies everything that is kept, while threads go on recording.
 */
pprof_deck_status pprof_deck_recorder_snapshot(const struct pprof_deck_recorder *recorder,
                                               struct pprof_deck_trace **out,
                                               struct pprof_deck_error **error);

/**
 * Like `pprof_deck_recorder_snapshot`, for events with times of your own. Later events than `now_nanos` are left out,
 * and the profile takes the times to be since 1970.
 */
pprof_deck_status pprof_deck_recorder_snapshot_at(const struct pprof_deck_recorder *recorder,
                                                  uint64_t now_nanos,
                                                  struct pprof_deck_trace **out,
                                                  struct pprof_deck_error **error);

/**
 * Frees a trace.
 */
void pprof_deck_trace_free(struct pprof_deck_trace *trace);

/**
 * Gives the time that a profile or a timeline with these options covers: from the oldest event kept to the moment of
 * the snapshot, or the part of that which is in the window.
 */
pprof_deck_status pprof_deck_trace_span(const struct pprof_deck_trace *trace,
                                        const struct pprof_deck_trace_options *options,
                                        uint64_t *start_nanos,
                                        uint64_t *end_nanos,
                                        struct pprof_deck_error **error);

/**
 * Gives the time in that span after which nothing of any thread is overwritten.
 */
pprof_deck_status pprof_deck_trace_complete_since(const struct pprof_deck_trace *trace,
                                                  const struct pprof_deck_trace_options *options,
                                                  uint64_t *nanos,
                                                  struct pprof_deck_error **error);

/**
 * Sums a trace up by stack, with the values `calls/count` and `wall/nanoseconds` (self time).
 */
pprof_deck_status pprof_deck_trace_profile(const struct pprof_deck_trace *trace,
                                           const struct pprof_deck_trace_options *options,
                                           struct pprof_deck_raw_profile **out,
                                           struct pprof_deck_error **error);

/**
 * Writes each call in Chrome's trace-event JSON, through a callback. `symbolizer` names addresses, and may be NULL.
 */
pprof_deck_status pprof_deck_trace_write_timeline(const struct pprof_deck_trace *trace,
                                                  const struct pprof_deck_trace_options *options,
                                                  const struct pprof_deck_symbolizer *symbolizer,
                                                  pprof_deck_write_fn write,
                                                  void *context,
                                                  struct pprof_deck_error **error);

/**
 * Like `pprof_deck_trace_write_timeline`, to a file, which is replaced only by a complete one.
 */
pprof_deck_status pprof_deck_trace_write_timeline_file(const struct pprof_deck_trace *trace,
                                                       const struct pprof_deck_trace_options *options,
                                                       const struct pprof_deck_symbolizer *symbolizer,
                                                       struct pprof_deck_str path,
                                                       struct pprof_deck_error **error);

/**
 * Makes an unwinder.
 */
pprof_deck_status pprof_deck_unwinder_new(const struct pprof_deck_unwinder_options *options,
                                          struct pprof_deck_unwinder **out,
                                          struct pprof_deck_error **error);

/**
 * Frees an unwinder.
 */
void pprof_deck_unwinder_free(struct pprof_deck_unwinder *unwinder);

/**
 * Walks a copy of a stack, which starts at the stack pointer, through what `space` has mapped now.
 *
 * `*addresses_len` is the room in `addresses`, and becomes the number written: the program counter, and then return
 * addresses, as a sample takes them. A stack that is cut is no failure; `*end` says why it ends.
 */
pprof_deck_status pprof_deck_unwinder_unwind(const struct pprof_deck_unwinder *unwinder,
                                             const struct pprof_deck_space *space,
                                             const struct pprof_deck_registers *registers,
                                             const uint8_t *stack,
                                             size_t stack_len,
                                             uint64_t *addresses,
                                             size_t *addresses_len,
                                             pprof_deck_stack_end *end,
                                             struct pprof_deck_error **error);

/**
 * The `PPROF_DECK_VERSION` of the library that is running. If it is lower than the header's, calls or fields may be
 * missing. Safe in a signal handler.
 */
uint32_t pprof_deck_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* PPROF_DECK_H */
