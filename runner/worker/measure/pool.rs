//! A rank's threads. Thread 0 is the one that started MPI and hands out the tasks; the others sleep
//! whenever they have none.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::thread::{KernelThread, StartGate};
use crate::model::Scheduler;
use crate::sdk::abi::Context;
use crate::system;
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

struct Helper {
    tasks: SyncSender<Task>,
    done: Receiver<()>,
}

pub struct ThreadPool {
    threads: Vec<Arc<Mutex<KernelThread>>>,
    /// For the threads from 1 up.
    helpers: Vec<Helper>,
    gate: Arc<StartGate>,
}

fn lock(thread: &Mutex<KernelThread>) -> MutexGuard<'_, KernelThread> {
    thread.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the calling thread a measuring one. An error is a reason to skip.
fn init_thread(
    kernel: &'static Kernel,
    config: ThreadConfig,
) -> Result<Arc<Mutex<KernelThread>>, String> {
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
    /// An error is a reason to skip.
    pub fn start(
        kernel: &'static Kernel,
        mut configs: Vec<ThreadConfig>,
    ) -> Result<ThreadPool, String> {
        let mut pool = ThreadPool {
            threads: Vec::new(),
            helpers: Vec::new(),
            gate: Arc::default(),
        };
        // The others first, since a new thread inherits the binding and the policy of this one.
        let first = configs.remove(0);
        for config in configs {
            let ((tasks, inbox), (outbox, done), (ready, started)) =
                (sync_channel(1), sync_channel(1), sync_channel(1));
            let gate = Arc::clone(&pool.gate);
            let work = move || {
                let thread = init_thread(kernel, config);
                let _ = ready.send(thread.clone());
                let Ok(thread) = thread else { return };
                for task in inbox {
                    execute(&mut lock(&thread), task, &gate);
                    let _ = outbox.send(());
                }
            };
            let spawned = std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn(work);
            spawned.map_err(|error| format!("cannot start another thread: {error}"))?;
            let Ok(thread) = started.recv() else {
                fail("a thread ended as it started".to_owned())
            };
            pool.threads.push(thread?);
            pool.helpers.push(Helper { tasks, done });
        }
        pool.threads.insert(0, init_thread(kernel, first)?);
        Ok(pool)
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// For reading what the thread has left there.
    pub fn thread(&self, thread: usize) -> MutexGuard<'_, KernelThread> {
        lock(&self.threads[thread])
    }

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

    pub fn on(&self, which: &[usize], call: fn(&mut KernelThread)) {
        self.execute_on(which, Task::Call(call));
    }

    pub fn on_all(&self, call: fn(&mut KernelThread)) {
        self.on(&Vec::from_iter(0..self.count()), call);
    }

    pub fn setup(&self, thread: usize, size: u64, work: u64) {
        self.execute_on(&[thread], Task::Setup { size, work });
    }

    /// One sample on these threads. When they are ready, `synchronise` waits for the other ranks and
    /// says when to start.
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
