"""A terminal debugger for tensor compilers."""
