extern "C" void work(unsigned rounds);
