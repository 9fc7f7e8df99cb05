/* A stand-in for Cray's GPU transport layer. `driver.c` looks for this symbol. */
const int gtl_is_loaded = 1;
