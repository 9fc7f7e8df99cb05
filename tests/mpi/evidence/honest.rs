//! Suites whose labels are all true. The tests launch each cell once, and the benchmark repeats
//! them to learn how often a true label is doubted.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};

/// A suite of 20 cells, with every affinity under Debian's MPIs.
pub const AFFINITIES: &str = "[matrix]
kernel = 'pingpong'
sizes = 8
mpi = ['openmpi', 'mpich']
transport = ['shm', 'tcp']
affinity = ['default', 'core', 'none', 'spread', 'packed']";

/// Each MPI, with two transports beside `shm` and `tcp` that it can use on one host without RDMA.
pub const LAYERS: [(&str, &str); 6] = [
    ("openmpi", "'ucx:tcp,self', 'ofi:tcp'"),
    ("mpich", "'ucx:tcp,self', 'default'"),
    ("openmpi5", "'ucx:tcp,self', 'ofi:tcp'"),
    ("mpich5", "'ucx:tcp,self', 'ofi:tcp'"),
    ("mvapich", "'ucx:sm,self', 'ofi:tcp'"),
    ("intel", "'default', 'ofi:tcp'"),
];

/// The lines of a matrix of 20 cells: five kernels, over four transports.
pub fn kernels_over(layers: &str) -> String {
    format!(
        "kernel = ['pingpong', 'bandwidth', 'bcast', 'allreduce', 'reduce-scatter']\n\
         sizes = [8, 2048, 262144]\n\
         affinity = 'none'\n\
         transport = ['shm', 'tcp', {layers}]"
    )
}

/// A suite that takes few samples of two ranks. `matrix` has the further lines of its matrix.
pub fn brief_suite(mpi: &str, matrix: &str) -> String {
    format!(
        "[measure]\nmin_samples = 2\nmax_samples = 2\nwarmup = 1\ntimeout = '20s'\n\
         [matrix]\nmpi = '{mpi}'\nranks = 2\n{matrix}"
    )
}

/// Runs `task` while this process fills the loopback interface.
pub fn with_loopback_flooded<T>(task: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut receiver, stopped) = (listener.accept().unwrap().0, AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut block = [0; 32 * 1024];
            while !stopped.load(Ordering::Relaxed) {
                sender.write_all(&block).unwrap();
                receiver.read_exact(&mut block).unwrap();
                // Sleeping gets it a CPU at once, even while ranks spin on all of them.
                std::thread::sleep(std::time::Duration::from_micros(20));
            }
        });
        let _stop = Stop(&stopped);
        task()
    })
}
