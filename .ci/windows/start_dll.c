// Where a DLL starts.

enum { PROCESS_ATTACH = 1 };

void run_constructors(void);

int _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
  if (reason == PROCESS_ATTACH) run_constructors();
  return 1;
}
