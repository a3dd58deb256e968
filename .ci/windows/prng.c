// Rust's std imports this from bcryptprimitives.dll, which wine 8 does not have.

unsigned char SystemFunction036(void *buffer, unsigned len);  // RtlGenRandom

__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long len) { return SystemFunction036(buffer, len); }
