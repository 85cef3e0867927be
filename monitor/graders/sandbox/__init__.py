"""CPython on WebAssembly, for running the code that a model wrote."""
