/* The COM object that the runtime loads, and the table of its callbacks. */
#include "calls.h"
#include "classes.h"
#include "clr.h"
#include "heap.h"
#include "locks.h"
#include "names.h"
#include "support.h"
#include "trigger.h"
#include <stdbool.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const GUID PROFILER_INFO_10 = {0x2F1B5152, 0xC869, 0x40C9, {0xAA, 0x5F, 0x3A, 0xBE, 0x02, 0x6B, 0xD7, 0x20}};

/* IUnknown, and ICorProfilerCallback 1 to 10. */
static const GUID CALLBACK_IDS[] = {
    {0x00000000, 0x0000, 0x0000, {0xC0, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x46}},
    {0x176FBED1, 0xA55C, 0x4796, {0x98, 0xCA, 0xA9, 0xDA, 0x0E, 0xF8, 0x83, 0xE7}},
    {0x8A8CC829, 0xCCF2, 0x49FE, {0xBB, 0xAE, 0x0F, 0x02, 0x22, 0x28, 0x07, 0x1A}},
    {0x4FD2ED52, 0x7731, 0x4B8D, {0x94, 0x69, 0x03, 0xD2, 0xCC, 0x30, 0x86, 0xC5}},
    {0x7B63B2E3, 0x107D, 0x4D48, {0xB2, 0xF6, 0xF6, 0x1E, 0x22, 0x94, 0x70, 0xD2}},
    {0x8DFBA405, 0x8C9F, 0x45F8, {0xBF, 0xFA, 0x83, 0xB1, 0x4C, 0xEF, 0x78, 0xB5}},
    {0xFC13DF4B, 0x4448, 0x4F4F, {0x95, 0x0C, 0xBA, 0x8D, 0x19, 0xD0, 0x0C, 0x36}},
    {0xF76A2DBA, 0x1D52, 0x4539, {0x86, 0x6C, 0x2A, 0xA5, 0x18, 0xF9, 0xEF, 0xC3}},
    {0x5BED9B15, 0xC079, 0x4D47, {0xBF, 0xE2, 0x21, 0x5A, 0x14, 0x0C, 0x07, 0xE0}},
    {0x27583EC3, 0xC8F5, 0x482F, {0x80, 0x52, 0x19, 0x4B, 0x8C, 0xE4, 0x70, 0x5A}},
    {0xCEC5B60E, 0xC69C, 0x495F, {0x87, 0xF6, 0x84, 0xD2, 0x8E, 0xE1, 0x6F, 0xFB}},
};

/* IUnknown and IClassFactory. */
static const GUID FACTORY_IDS[] = {
    {0x00000000, 0x0000, 0x0000, {0xC0, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x46}},
    {0x00000001, 0x0000, 0x0000, {0xC0, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x46}},
};

Interface *info;

static HRESULT offer(Interface *self, const GUID *ids, size_t count, const GUID *wanted, Interface **out) {
  bool found = false;
  for (size_t i = 0; i < count; i++) found |= memcmp(&ids[i], wanted, sizeof *wanted) == 0;
  *out = found ? self : NULL;
  return found ? S_OK : E_NOINTERFACE;
}

/* Both objects are static, so references need no counting. */
static uint32_t one_reference(void) { return 1; }

/* The caller removes the arguments, so this fits every slot. */
static HRESULT ignore(void) { return S_OK; }

/* If this fails, the program runs without the profiler. */
static HRESULT initialize(Interface *, Interface *runtime) {
  if (FAILED(METHOD(runtime, 0, const GUID *, Interface **)(runtime, &PROFILER_INFO_10, &info))) {
    say("this runtime is older than .NET Core 3.0");
    return E_FAIL;
  }
  uint32_t mask = MONITOR_THREADS | ENABLE_STACK_SNAPSHOT;
  if (!calls_configure(&mask) || !heap_configure(&mask)) return E_FAIL;
  HRESULT result = set_event_mask(mask);
  if (!FAILED(result)) result = calls_install_hooks();
  if (FAILED(result)) {
    say("the runtime refused the event mask %#x or the hooks: %#x", mask, (unsigned)result);
    return result;
  }
  return locks_start(mask) && trigger_start() ? S_OK : E_FAIL;
}

/* Other threads may still be running managed code, so nothing is freed. */
static HRESULT shut_down(Interface *) {
  trigger_stop();
  return S_OK;
}

static HRESULT thread_destroyed(Interface *, ThreadID thread) {
  forget_thread(thread);
  return S_OK;
}

static HRESULT thread_name_changed(Interface *, ThreadID thread, uint32_t length, const WCHAR *name) {
  set_thread_name(thread, name, length);
  calls_thread_renamed(thread);
  return S_OK;
}

static HRESULT query_callback(Interface *self, const GUID *wanted, Interface **out) {
  return offer(self, CALLBACK_IDS, COUNT(CALLBACK_IDS), wanted, out);
}

static Method callbacks[CALLBACK_SLOTS] = {
    [ON_QUERY_INTERFACE] = (Method)query_callback,
    [ON_ADD_REF] = (Method)one_reference,
    [ON_RELEASE] = (Method)one_reference,
    [ON_INITIALIZE] = (Method)initialize,
    [ON_SHUTDOWN] = (Method)shut_down,
    [ON_THREAD_DESTROYED] = (Method)thread_destroyed,
    [ON_UNWIND_FUNCTION_ENTER] = (Method)calls_unwind_enter,
    [ON_UNWIND_FUNCTION_LEAVE] = (Method)calls_unwind_leave,
    [ON_CATCHER_ENTER] = (Method)calls_catcher_enter,
    [ON_THREAD_NAME_CHANGED] = (Method)thread_name_changed,
    [ON_CLASS_LOAD_FINISHED] = (Method)classes_load_finished,
    [ON_COLLECTION_STARTED] = (Method)heap_collection_started,
    [ON_ROOT_REFERENCES_2] = (Method)heap_roots,
    [ON_WEAK_TABLE_REFERENCES] = (Method)heap_weak_table,
    [ON_OBJECT_REFERENCES] = (Method)heap_object,
    [ON_COLLECTION_FINISHED] = (Method)heap_collection_finished,
    [ON_EVENT_DELIVERED] = (Method)locks_event,
};

static HRESULT create_instance(Interface *, Interface *, const GUID *wanted, Interface **out) {
  static Interface profiler = {callbacks};
  for (size_t slot = 0; slot < CALLBACK_SLOTS; slot++) {
    if (!callbacks[slot]) callbacks[slot] = (Method)ignore;
  }
  return query_callback(&profiler, wanted, out);
}

static HRESULT query_factory(Interface *self, const GUID *wanted, Interface **out) {
  return offer(self, FACTORY_IDS, COUNT(FACTORY_IDS), wanted, out);
}

/* The library has one class, so any value of CORECLR_PROFILER finds it. */
__attribute__((visibility("default"))) HRESULT DllGetClassObject(const GUID *, const GUID *wanted, Interface **out) {
  static const Method methods[] = {(Method)query_factory, (Method)one_reference, (Method)one_reference,
                                   (Method)create_instance, (Method)ignore};
  static Interface factory = {methods};
  return query_factory(&factory, wanted, out);
}
