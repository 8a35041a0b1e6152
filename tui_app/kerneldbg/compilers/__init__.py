"""What is particular to one compiler: host code, calling conventions and dump names."""
