//! A rank's threads. Thread 0 is the one that started MPI and hands out the tasks; the others sleep
//! whenever they have none.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::thread::{KernelThread, StartGate};
use crate::base::machine::Scheduler;
use crate::base::system;
use crate::model::Unavailable;
use crate::sdk::abi::Context;
use crate::worker::output::fail;
use crate::worker::plugin::Kernel;

/// As much as the first thread usually has, so that a kernel fits on either.
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
enum Task {
    Call(fn(&mut KernelThread)),
    Setup {
        size: u64,
        work: u64,
    },
    Sample {
        iterations: u64,
        clear_pairs: bool,
        share_cpus: bool,
    },
}

/// What a thread needs to start.
pub struct ThreadConfig {
    pub context: Context,
    pub cpu: Option<u32>,
    pub scheduler: Scheduler,
}

// SAFETY: the context's pointers lead to constants and to a slot that is never freed.
unsafe impl Send for ThreadConfig {}

/// Thread 0's ends of the channels to one of the other threads.
struct Helper {
    tasks: SyncSender<Task>,
    done: Receiver<()>,
}

/// The threads that call the kernel, by their numbers.
pub struct ThreadPool {
    threads: Vec<Arc<Mutex<KernelThread>>>,
    /// One for each thread from 1 up.
    helpers: Vec<Helper>,
    gate: Arc<StartGate>,
}

fn lock(thread: &Mutex<KernelThread>) -> MutexGuard<'_, KernelThread> {
    thread.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the calling thread a measuring one.
fn init_thread(
    kernel: &'static Kernel,
    config: ThreadConfig,
) -> Result<Arc<Mutex<KernelThread>>, Unavailable> {
    if let Some(cpu) = config.cpu {
        system::bind(&[cpu])?;
    }
    system::set_policy(config.scheduler)?;
    let mut thread = KernelThread::new(kernel, config.context);
    thread.watch.expect(config.cpu, config.scheduler);
    Ok(Arc::new(Mutex::new(thread)))
}

fn execute(thread: &mut KernelThread, task: Task, gate: &StartGate) {
    match task {
        Task::Call(call) => call(thread),
        Task::Setup { size, work } => thread.setup(size, work),
        Task::Sample {
            iterations,
            clear_pairs,
            share_cpus,
        } => {
            thread.reset(clear_pairs);
            thread.run(iterations, share_cpus, || gate.pass(share_cpus));
        }
    }
}

impl ThreadPool {
    /// Starts a thread for each configuration but the first, which the calling thread takes.
    pub fn start(
        kernel: &'static Kernel,
        mut configs: Vec<ThreadConfig>,
    ) -> Result<ThreadPool, Unavailable> {
        let mut pool = ThreadPool {
            threads: Vec::new(),
            helpers: Vec::new(),
            gate: Arc::default(),
        };
        // The other threads start first, since a new thread inherits the binding and the policy of this one.
        let first = configs.remove(0);
        for config in configs {
            pool.start_helper(kernel, config)?;
        }
        pool.threads.insert(0, init_thread(kernel, first)?);
        Ok(pool)
    }

    /// Starts one more thread, and waits until it has its CPU and its policy.
    fn start_helper(
        &mut self,
        kernel: &'static Kernel,
        config: ThreadConfig,
    ) -> Result<(), Unavailable> {
        let (tasks, inbox) = sync_channel(1);
        let (outbox, done) = sync_channel(1);
        let (ready, started) = sync_channel(1);
        let gate = Arc::clone(&self.gate);
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        let spawned = builder.spawn(move || {
            let thread = init_thread(kernel, config);
            let _ = ready.send(thread.clone());
            let Ok(thread) = thread else { return };
            for task in inbox {
                execute(&mut lock(&thread), task, &gate);
                let _ = outbox.send(());
            }
        });
        spawned.map_err(|error| Unavailable(format!("cannot start another thread: {error}")))?;
        let Ok(thread) = started.recv() else {
            fail("a thread ended as it started".to_owned())
        };
        self.threads.push(thread?);
        self.helpers.push(Helper { tasks, done });
        Ok(())
    }

    /// The number of threads, with thread 0.
    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// Locks a thread's state, to read what its last task has left there.
    pub fn thread(&self, thread: usize) -> MutexGuard<'_, KernelThread> {
        lock(&self.threads[thread])
    }

    /// Locks each thread's state in turn.
    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, KernelThread>> {
        self.threads.iter().map(|thread| lock(thread))
    }

    /// Has these threads do the task at once, while thread 0 does `own` whether it is among them or not.
    fn dispatch(&self, which: &[usize], task: Task, own: impl FnOnce()) {
        let helpers = || {
            which
                .iter()
                .filter_map(|thread| self.helpers.get(thread.checked_sub(1)?))
        };
        let sent = helpers().all(|helper| helper.tasks.send(task).is_ok());
        own();
        if !(sent && helpers().all(|helper| helper.done.recv().is_ok())) {
            fail("a measuring thread has ended".to_owned());
        }
    }

    fn execute_on(&self, which: &[usize], task: Task) {
        self.dispatch(which, task, || {
            if which.contains(&0) {
                execute(&mut self.thread(0), task, &self.gate);
            }
        });
    }

    /// Has each of these threads make the call, and waits for them.
    pub fn on(&self, which: &[usize], call: fn(&mut KernelThread)) {
        self.execute_on(which, Task::Call(call));
    }

    /// Has every thread make the call, and waits for them.
    pub fn on_all(&self, call: fn(&mut KernelThread)) {
        self.on(&Vec::from_iter(0..self.count()), call);
    }

    /// Has one thread call the kernel's `setup`.
    pub fn setup(&self, thread: usize, size: u64, work: u64) {
        self.execute_on(&[thread], Task::Setup { size, work });
    }

    /// Takes one sample on these threads. When they are ready, `synchronise` waits for the other ranks
    /// and says when to start.
    pub fn sample(
        &self,
        which: &[usize],
        iterations: u64,
        clear_pairs: bool,
        share_cpus: bool,
        synchronise: impl FnOnce() -> u64,
    ) {
        let includes_main = which.contains(&0);
        let start = || {
            self.gate
                .await_threads(which.len() - usize::from(includes_main), share_cpus);
            let start = synchronise();
            self.gate.open(start);
            start
        };
        self.gate.close();
        self.dispatch(
            which,
            Task::Sample {
                iterations,
                clear_pairs,
                share_cpus,
            },
            || {
                if includes_main {
                    let mut thread = self.thread(0);
                    thread.reset(clear_pairs);
                    thread.run(iterations, share_cpus, start);
                } else {
                    start();
                }
            },
        );
    }
}
