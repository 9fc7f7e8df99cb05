# make                                           builds libexample.so for the MPI on PATH
# make MPICC=mpicc.mpich MPIFORT=mpifort.mpich   builds it for another
# make check                                     tests it against the plugin contract

MPICC    ?= mpicc
MPIFORT  ?= mpifort
MPITRIAL ?= mpitrial
CFLAGS   ?= -O2 -Wall -Wextra
FFLAGS   ?= -O2 -Wall

# Built every time, since make cannot see that the compilers have changed.
.PHONY: libexample.so check clean

libexample.so: mpitrial.f90 ring.f90 plugin.c mpitrial.h
	$(MPICC) $(CPPFLAGS) $(CFLAGS) -fPIC -c plugin.c
	$(MPIFORT) $(FFLAGS) -shared -fPIC $(LDFLAGS) -o $@ mpitrial.f90 ring.f90 plugin.o $(LDLIBS)

check: libexample.so
	$(MPITRIAL) kernels ./libexample.so --check

clean:
	rm -f libexample.so plugin.o *.mod
