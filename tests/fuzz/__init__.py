"""The fuzzers, which are C++, and the script that runs them."""
