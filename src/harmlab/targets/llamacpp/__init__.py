"""llama.cpp in process: the tuned path. Only the modules in this package import `llama_cpp`."""
