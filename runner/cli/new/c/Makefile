# make                      builds libexample.so for the MPI on PATH
# make MPICC=mpicc.mpich    builds it for another
# make check                tests it against the plugin contract

MPICC    ?= mpicc
MPITRIAL ?= mpitrial
CFLAGS   ?= -O2 -Wall -Wextra

# Built every time, since make cannot see that MPICC has changed.
.PHONY: libexample.so check clean

libexample.so: ring.c mpitrial.h
	$(MPICC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC -fvisibility=hidden $(LDFLAGS) -o $@ ring.c $(LDLIBS)

check: libexample.so
	$(MPITRIAL) kernels ./libexample.so --check

clean:
	rm -f libexample.so
