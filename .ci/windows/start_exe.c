// Where a program starts. It is apart from crt.c, since a DLL has no `main`.

void run_constructors(void);
int main(int argc, char **argv);
void exit(int status);

void mainCRTStartup(void) {
  run_constructors();
  // Rust asks Windows for the arguments.
  exit(main(0, 0));
}
